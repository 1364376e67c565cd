"""Tries `tilewright serve` with OpenAI's own client, on a tiny random language model and Whisper, and on MiniLM.

usage: server.py TILEWRIGHT REFERENCES
"""

import json
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Literal

import numpy as np
import openai
import pydantic

COMMAND, REFERENCES = sys.argv[1], Path(sys.argv[2])
MINILM = "Xenova/all-MiniLM-L6-v2"
WHISPER, SPEECH = REFERENCES / "speech/short", REFERENCES / "speech/sentence.wav"
TEMPLATE = "{% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}{% for m in messages %}{{ m.content }}"
TEMPLATE += "{% for call in m.tool_calls %}{{ call.function.arguments.kind }}{% endfor %}\n{% endfor %}"
HELLO = [{"role": "user", "content": "Hello"}]
USUAL = {"model": "any", "messages": HELLO, "seed": 1, "max_completion_tokens": 8, "temperature": 1}


class Pet(pydantic.BaseModel):
    kind: Literal["cat", "dog"]
    is_tame: bool


def command(*arguments):
    return json.loads(subprocess.check_output([COMMAND, *arguments, "--json"], stderr=subprocess.DEVNULL))


class Served(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.model = Path(cls.enterClassContext(tempfile.TemporaryDirectory())) / "tiny"
        shutil.copytree(REFERENCES / "qwen2", cls.model)
        (cls.model / "chat_template.jinja").write_text(TEMPLATE)
        arguments = [COMMAND, "serve", cls.model, MINILM, WHISPER, "--port", "0", "--api-key", "key"]
        server = cls.enterClassContext(subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True))
        cls.addClassCleanup(server.kill)
        url = next(line.split()[-1] for line in server.stderr if line.startswith("listening at http://127.0.0.1:"))
        http = openai.DefaultHttpxClient(trust_env=False)
        cls.client = openai.OpenAI(base_url=url, api_key="key", max_retries=0, http_client=http)
        cls.client._strict_response_validation = True
        cls.chat = cls.client.chat.completions

    def test_models(self):
        self.assertEqual([own.id for own in self.client.models.list()], ["tiny", MINILM, "short"])
        self.assertEqual(self.client.models.retrieve(MINILM).id, MINILM)

    def test_a_chat_is_as_the_command_has_it_whole_or_streamed(self):
        flags = ["--prompt", "Hello", "--seed", "1", "--max-tokens", "8", "--temperature", "1", "--logprobs", "2"]
        expected = command("generate", self.model, *flags)
        whole = self.chat.create(**USUAL, logprobs=True, top_logprobs=2)
        chunks = self.chat.create(**USUAL, stream=True)
        self.assertEqual("".join(chunk.choices[0].delta.content or "" for chunk in chunks), expected["text"])
        with self.chat.stream(**USUAL, logprobs=True, stream_options={"include_usage": True}) as stream:
            for _ in stream:
                pass
            streamed = stream.current_completion_snapshot
        for answer in (whole, streamed):
            (choice,) = answer.choices
            self.assertEqual((choice.message.role, choice.message.content), ("assistant", expected["text"]))
            self.assertEqual(choice.finish_reason, "length")
            self.assertEqual(answer.usage.total_tokens, len(expected["prompt_tokens"]) + 8)
            own = [token.logprob for token in choice.logprobs.content]
            np.testing.assert_allclose(own, [token["logprob"] for token in expected["logprobs"]], atol=1e-4)
        self.assertEqual(len(whole.choices[0].logprobs.content[0].top_logprobs), 2)
        text = expected["text"]
        stopped = self.chat.create(**USUAL, stop=text[3:6]).choices[0]
        self.assertEqual((stopped.message.content, stopped.finish_reason), (text[: text.index(text[3:6])], "stop"))

    def test_structured_output(self):
        answer = self.chat.parse(**USUAL | {"max_completion_tokens": None}, response_format=Pet, n=2)
        self.assertEqual([type(choice.message.parsed) for choice in answer.choices], [Pet, Pet])
        self.assertRaises(openai.LengthFinishReasonError, self.chat.parse, **USUAL, response_format=Pet)

    def test_a_call_and_its_result(self):
        asking = USUAL | {"max_completion_tokens": None, "tools": [openai.pydantic_function_tool(Pet)]}
        with self.chat.stream(**asking, tool_choice="required") as stream:
            streamed = stream.get_final_completion()
        for answer in (streamed, self.chat.parse(**asking, tool_choice="required")):
            (call,) = answer.choices[0].message.tool_calls
            self.assertEqual(
                (answer.choices[0].finish_reason, type(call.function.parsed_arguments)), ("tool_calls", Pet)
            )
        history = [*HELLO, answer.choices[0].message, {"role": "tool", "tool_call_id": call.id, "content": "Fed."}]
        later = self.chat.create(**asking | {"messages": history, "max_completion_tokens": 1})
        self.assertGreaterEqual(later.usage.prompt_tokens_details.cached_tokens, answer.usage.prompt_tokens - 1)

    def test_completions(self):
        answer = self.client.completions.create(model="any", prompt=["A cat", "A dog"], temperature=0, logprobs=1)
        expected = command("generate", self.model, "--raw", "--prompt", "A dog", "--temperature=0", "--max-tokens=16")
        self.assertEqual(answer.choices[1].text, expected["text"])
        self.assertEqual(len(answer.choices[1].logprobs.token_logprobs), len(expected["tokens"]))

    def test_embeddings(self):
        texts = ["A cat sleeps.", "Déjà vu"]
        expected = [own["vector"] for own in command("embed", MINILM, *texts)["embeddings"]]
        # By default they come in base64, which the client's own strict check does not expect.
        lenient = openai.OpenAI(base_url=self.client.base_url, api_key="key", http_client=self.client._client)
        for client, options in ((lenient, {}), (self.client, {"encoding_format": "float"})):
            answer = client.embeddings.create(model="text-embedding-3-small", input=texts, **options)
            np.testing.assert_allclose([own.embedding for own in answer.data], expected, atol=1e-6)

    def test_transcriptions(self):
        audio, expected = self.client.audio, command("transcribe", WHISPER, SPEECH, "--language=de")
        usual = {"model": "whisper-1", "file": SPEECH}
        self.assertEqual(audio.transcriptions.create(**usual, language="de").text, expected["text"])
        lenient = openai.OpenAI(base_url=self.client.base_url, api_key="key", http_client=self.client._client).audio
        whole = lenient.transcriptions.create(**usual, language="de", response_format="verbose_json")
        self.assertEqual([own.end for own in whole.segments], [own["end"] for own in expected["segments"]])
        self.assertTrue(audio.translations.create(**usual, response_format="vtt").startswith("WEBVTT\n\n00:00:0"))
        for name, value in (("file", b"RIFF"), ("language", "klingon"), ("prompt", "Names")):
            with self.assertRaises(openai.BadRequestError) as caught:
                audio.transcriptions.create(**usual | {name: value})
            self.assertEqual(caught.exception.param, name)

    def test_errors(self):
        with self.assertRaises(openai.BadRequestError) as caught:
            self.chat.create(**USUAL | {"messages": [{"role": "user", "content": "a b " * 300}]})
        self.assertEqual(caught.exception.code, "context_length_exceeded")
        self.assertRaises(openai.AuthenticationError, self.client.with_options(api_key="other").models.list)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
