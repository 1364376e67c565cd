"""What the checks of whole jobs share. Each is run as NAME.py TILEWRIGHT FOLDER [--briefly]."""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
import transformers as hf

COMMAND, ROOT, BRIEFLY = sys.argv[1], Path(sys.argv[2]), "--briefly" in sys.argv


def outcome(*arguments):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True, check=False)


def command(job, model, *arguments):
    if (done := outcome(job, model, "--json", *arguments)).returncode:
        sys.exit(f"{job} {model}: {done.stderr}")
    return json.loads(done.stdout)


def refused(cause, *arguments):
    done = outcome(*arguments)
    assert done.returncode == 1 and cause in done.stderr, f"{arguments}: {done.stderr}"


def agree(what, got, expected, tolerance=1e-4):
    np.testing.assert_allclose(got, expected, atol=tolerance, rtol=0, err_msg=what)
    print(f"{what}: within {np.abs(np.asarray(got) - np.asarray(expected)).max():.0e}", flush=True)


def randomised(make, scale=0.2):
    """Norms and biases start as ones and zeros, which would hide their absence."""
    torch.manual_seed(0)
    model = make().eval()
    for own in model.parameters():
        own.data += torch.randn_like(own) * scale
    return model


def run(tiny_models, pretrained_models):
    warnings.simplefilter("ignore")
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    shutil.rmtree(ROOT, ignore_errors=True)
    ROOT.mkdir(parents=True)
    tiny_models()
    if not BRIEFLY:
        pretrained_models()
