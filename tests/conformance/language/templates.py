"""Pieces of chat templates on which Jinja and its ports differ, with what transformers makes of each."""

import json

from transformers.utils.chat_template_utils import render_jinja_template

MESSAGES = [("system", "Be brief."), ("user", ' Isn\'t 2 < 3 & "é" > 🚀?\r\nA\x0bb  c\n')]
START = """{% set s = messages[1].content %}{% set d = {'z': [1, 2.0, none, true], 'a': {}, 3: s, 'e': []} %}"""

EXPRESSIONS = r"""
d | tojson; s | tojson; messages | tojson; d | tojson(indent=2); d | tojson(indent=0); d | tojson(indent='\t')
d | tojson(ensure_ascii=true); d | tojson(separators=(',', ':')); messages | tojson(sort_keys=true); s | tojson(true)
[0.1, 1e-7, 1e22, 100000.0, -0.0, 12345678901234567890] | tojson; (1, 2) | tojson; d.keys() | list | tojson
d; d.z; none; true; 1.0; 7 / 2; 6 / 2; -7 // 2; [s]; (1, 'a'); d | string; 'a' ~ none ~ 1.0 ~ false; d.items() | list
tools is iterable; tools is sequence; tools is none; tools is defined; documents is none; nothing is iterable
s is sequence; s is iterable; d is sequence; d is iterable; 1 is iterable; 1 is sequence; d is mapping; nothing is sequence
true is number; true is integer; s is string; nothing is none
'%s!' % s; '%s=%03d' % ('a', 7); '%.2f%%' % 0.126; '%(z)s' % d; '%s' % d.z; '%5s|%-5s|' % ('a', 'b'); '%x' % 255
'%s' % none; '%s' % true; '<' + '%s' % 'a' + '>'; '%s' % 'a' | upper; ('%s' ~ '%s') % (1, 2); '%d' % (7 % 4)
7 % 3; -7 % 3; 2 * 7 % 4; 7 % 4 * 2; 17 % 10 % 4; 7.5 % 2; not 4 % 2; 1 if(5)%2 else 0; messages | length % 2 == 0
s.split(); s.split(' '); s.split(None, 2); s.split(' ', 2); s.split(maxsplit=1); s.split(sep='<'); ''.split(); ''.split(',')
s.rsplit(); s.rsplit(None, 1); s.rsplit(' ', 2); s.rsplit('x', 1); s.rsplit(maxsplit=0); s.splitlines(); s.splitlines(true)
s.partition('<'); s.rpartition(' '); s.partition('x'); s.rpartition('x'); s.removeprefix(' Is'); s.removesuffix('c\n')
s.strip(); s.lstrip(' I'); s.rstrip('\nc'); s.strip(None); s.replace(' ', '_', 2); '-'.join(['a', 'b']); s | trim
s.find('>'); s.find(' ', 9); s.find('2', 0, 3); s.rfind(' ', -9); s.index('>'); s.rindex(' '); s.count(' '); s.count(' ', 4, 9)
s.startswith((' I', 'x')); s.startswith('Is', 1); s.endswith('2', 0, 8); s.upper(); s.lower(); s.swapcase(); 'Straße'.casefold()
s.title(); s | title; s.capitalize(); s | capitalize; 'Ab Cd'.istitle(); 'AB'.istitle(); '12'.isdecimal(); ''.isdigit()
'a'.ljust(4, '.'); 'é'.rjust(3); 'ab'.center(5, '*'); 'a'.center(4); '-7'.zfill(4); 'abc'.zfill(2)
'a\tbc\td\n\te'.expandtabs(4); 'a_1'.isidentifier(); '1a'.isidentifier(); s.isprintable(); 'a b'.isprintable()
'{} {x:>3}'.format('a', x=1); '{z}'.format_map(d); '%s' | format(1); s[::-1]; s[3:-9]; s[-1]; s | length; 'a' * 2; '<' in s
d.z.index(2.0); d.z.count(1); d.get('q', 1); d.get('q'); d.copy() == d; d.values() | list; d | first; d | length
messages | map(attribute='role') | join(', '); messages | selectattr('role', 'equalto', 'user') | list | length
s | e; s | e | e; s | safe | e; s | indent('> '); s.splitlines(1); s | indent(2); s | replace('a', 'b'); 'a\n\nb' | indent(first=true, blank=true); d.z[:2] | sum; 2.5 | round
{'b': 1, 'a': 2} | dictsort; {'b': 1, 'a': 2} | items | list; dict(b=1, a=2); '3' | int + 1; nothing | default('x'); nothing | length
strftime_now('%Y') | length; strftime_now('%-d %B, %A %%') | length > 9
"""
TEMPLATES = [
    *(f"{START}{{{{ {one} }}}}" for line in EXPRESSIONS.strip().splitlines() for one in line.split("; ")),
    "{% for m in messages %}\n  {%- generation -%} {{ m.role }} {%endgeneration%}\n{% endfor %}{{ '{% generation %}' }}\n",
    "{% for i in range(9) if i % 2 %}{% if i > 5 %}{% break %}{% endif %}{{ loop.index0 %\n 2 }}%{% endfor %}",
    "{% macro f(x, y=5 % 3) %}{{ '%s,%s' % (x, y) }}{% endmacro %}{{ f(1) }}\r\n{% set t %} a {% endset %}{{ t }}",
    "{% for a, b in {'y': 1, 'x': 2}.items() %}{{ a }}{{ loop.previtem }}{% endfor %}{% raw %}{{ 1 % 2 }}{% endraw %}",
]


def write_templates(root):
    chat = [{"role": role, "content": content} for role, content in MESSAGES]
    texts = [(own, render_jinja_template([chat], chat_template=own)[0][0]) for own in TEMPLATES]
    (root / "templates.json").write_text(json.dumps({"chat": MESSAGES, "templates": texts}))
