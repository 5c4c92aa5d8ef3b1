"""The template language, against Jinja2."""

import math
import random
import struct

import pytest
from chat_oracle import chat_driver, jinja2_render

MESSAGES = [{"role": "user", "content": "Hi"}]
VARIABLES = {
    "text": "  Grüße, 世界 🙂\u3000\n",
    "odd": 'it\'s "q" \\ \t\x00\x1f\x7f\xa0\u200b\u2028é\U000e0001🙂',
    "numbers": [3, 1, 2, 0, -5],
    "huge": 2**64 - 1,
    "nested": {"b": [1, 2.5, None, True, {}], "A": {"é": []}, "items": 1e-7},
    "people": [
        {"name": "bo", "age": 30, "pet": {"kind": "cat"}},
        {"name": "Al", "age": 4, "pet": {}},
        {"name": "Cy", "age": 30, "pet": {"kind": "dog"}},
    ],
}

# One expression on each line.
EXPRESSIONS = r"""
1 + 2 * 3 - 4, 2 ** 3 ** 2, -2 ** 2, 2 ** -1, 7 / 2, 6 / 3, true + true, +1, -0.0, 1 ~ 2 * 3
-7 // 2, -7 % 2, 7 % -2, 7 // -2, -7.5 // 2, -7.5 % 2, 6.0 % -3, 0x1f, 0b11, 0o17, 1_000, 1_0.5e-1
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, true == 1, 'a' < 'b', [1, 2] < [1, 3], (1,) == [1], none == none
0 or '' or 'x', 1 and [] and 2, not 1 == 2, 1 if 0 else 2 if 0 else 3, 'x' if 0, nothing == missing
'ü' in text, 4 not in numbers, 'b' in nested, 1 in nothing, '' in '', {'a': {'b': 1}} == {'a': {}}
'ab' * 2, 2 * [1], 'a' * -1, [1] + [2], (1,) + (2, 3), (), 'a' "b", {'a': 1, 'a': 2, 3: {4: 5}}
'\n\t\x41\101\u00e9\U0001F642\q\\\'', "}}", '%}', odd, [odd], "it's", nested, huge, namespace(a=1)
text[2], text[-3], text[99], text[-99], text[4:9], text[-4:], text[::-1], text[9:2:-2], text[5:2]
'abc'[-3], 'abc'[-4], ''[-1], ''[0], numbers.0, [[1, 2]].0.1, numbers[-1], numbers[5], numbers[true]
numbers[1:], numbers[:-1], numbers[::2], numbers[-99:99], numbers[99::-1], (1, 2)[1:], numbers[3:1]
nested['items'], nested.items() | list, nested.keys() | list, nested.A.values() | list, nested.x
nested.get('x'), nested.get('x', 1), none.x, none['x'], 'a'.x, {}['items'] is callable, nested[0]
text.strip(), text.lstrip(), text.rstrip(), text.strip(' G\n\u3000🙂'), text | trim, 5 | trim
text.split(), text.split(' '), text.split(none, 1), text.rsplit(none, 1), ''.split(), ''.split(',')
'a,b,,c'.split(',', 2), 'a,b,,c'.rsplit(',', maxsplit=1), 'aaa'.rsplit('aa'), ' '.split(none, 0)
'a\r\nb\n\nc\u2028'.splitlines(), 'a\nb'.splitlines(true), '-'.join(['a', 'b']), '-'.join('xyz')
'a=b=c'.partition('='), 'a=b=c'.rpartition('='), 'a'.partition('='), 'a'.rpartition('=')
text.find('世'), text.rfind(' '), text.find('x'), text.find(' ', 3), text.count(' '), 'é'.count('')
'abc'.startswith(('x', 'a')), 'abc'.endswith('bc'), 'abc'.startswith('b', 1), 'abc'.index('c')
'abc'.removeprefix('a'), 'abc'.removesuffix('bc'), 'abc'.removesuffix('x'), numbers.index(2)
'aéa'.replace('a', 'bb'), 'aé'.replace('', '-'), 'aaa'.replace('a', '', 2), 121 | replace(1, 3)
text.upper(), 'ΟΔΟΣ İ'.lower(), "it's a-b".title(), "it's a-bC (x)" | title, 'éA b' | capitalize
'12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' \n'.isspace(), numbers.count(1)
'{} {}{{}}'.format(1, 'a'), '{1}{0!r}{x:>4}{y:.2f}|{z:*^5}'.format('a', none, x='é', y=1, z='b')
'%s %d%% %5.1f %-3s| %03d %x %r' % ('a', 2.9, 2.25, 'é', -4, 255, 'b'), '%(a)s' % {'a': [1]}
'%s-%s' | format(1, 2), '%(a)s' | format(a=1), '%s' % numbers, '{:03d}{:4}'.format(7, 8)
nested | tojson, odd | tojson, odd | tojson(ensure_ascii=true), huge | tojson, {1: (2,)} | tojson
nested | tojson(indent=2), nested | tojson(indent=0), nested | tojson(indent='\t', sort_keys=true)
nested | tojson(separators=(',', ':')), 'inf' | float | tojson, {none: 1, true: 2} | tojson
nothing | default('x'), none | default('x'), '' | d('x', true), nothing | default, nothing | length
'4' | int, ' 4.7 ' | int, 'x' | int(9), 'ff' | int(base=16), -2.9 | int, none | int, '1e3' | float
2.5 | round, 2.675 | round(2), 7 | round, 2.1 | round(0, 'ceil'), 1250 | round(-2), -3 | abs
'a\n\nb\n' | indent, 'a\nb' | indent(2, true), 'a\n\nb' | indent('>', blank=true), '' | indent
'<&>' | e, '<' + '"' | safe + "'", '<' ~ '>' | safe, none | string, nothing | string
text | length, nested | count, text | list, nested | list, text | first, numbers | last, [] | first
numbers | sort, people | sort(attribute='name'), people | sort(reverse=true, attribute='age')
nested | dictsort, {'a': 2, 'b': 1} | dictsort(by='value'), nested | items | list, no | items | list
numbers | min, people | max(attribute='age'), numbers | sum, ['a', 'A', 'b'] | unique | list
numbers | reverse | list, 'aé' | reverse, numbers | join(', '), people | join('/', attribute='name')
people | map(attribute='pet.kind', default='-') | list, ['a b'] | map('replace', ' ', '_') | list
numbers | select | list, numbers | reject('odd') | list, numbers | select('>', 1) | list
people | selectattr('age', 'eq', 30) | list, people | rejectattr('pet') | list, none | select | list
1 if [] | select else 0, range(3) | list, range(5, 0, -2) | list, range(2, 2) | list, range(9)[-2]
dict(a=1), dict({'a': 1}, b=2), dict([('a', 1)]), dict(**{'a': 1}), range(*[1, 3]) | list
6 is divisibleby 3, 1 is in [1], 1 is not even, 'a' is lower, 'A1' is upper, 0 is sameas false
strftime_now('%Y') | length, bos_token, tools, documents, add_generation_prompt, messages
""".strip().splitlines()

TEMPLATES = [
    "a\r\nb\rc\n\n",
    "  {% if 1 %}\n  a\n\t{% endif %}  \nb {% if 1 %}c{% endif %}\n\n  {{ 1 }}\n",
    "a \n {%- if 1 -%} \n b \n {{- 1 -}} \n {#- c -#} \n d\n  {%+ endif +%}\ne",
    "  {# a\n #}\n  {# b #}  {# c +#}\n{ {{ 1 }}  {% set x = 1 %} }} %}",
    "a\n  {% raw %}\n{{ x }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "{% for n in numbers %}{% if n > 2 %}a{% elif n > 1 %}b{% else %}c{% endif %}{% endfor %}",
    "{% for n in numbers if n > 0 %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0,"
    " loop.first, loop.last, loop.length, loop.previtem, loop.nextitem, loop.cycle('a', 'b') }}"
    "{% endfor %}",
    "{% for n in numbers %}{% if n == 1 %}{% continue %}{% elif n == 0 %}{% break %}{% endif %}"
    "{{ n }}{% endfor %}{% for n in nothing %}{% else %}none{% endfor %}",
    "{% for n in [1] %}{% break %}{% else %}else{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{% for d in 1, 2 %}{{ a, b, c, loop.index }}{% endfor %}"
    "{{ loop.index }}{% endfor %}{{ a }}",
    "{% set x = 1 %}{% for n in numbers %}{{ x }}{% set x = x + n %}{{ x }}{% endfor %}{{ x }}",
    "{% if 1 %}{% set x, y = 1, 2 %}{% endif %}{% with x = 3, y = x %}{{ x, y }}{% endwith %}{{x}}",
    "{% set ns = namespace(n=0) %}{% for n in numbers %}{% set ns.n = ns.n + n %}{% endfor %}"
    "{{ ns.n, ns['n'], ns.other }}",
    "{% set a = text + 'a' %}{% set b = a + 'b' %}{% set c = a + 'c' %}{{ a, b, c, b + b }}",
    "{% set a = [1] %}{% set b = a + [2] %}{% set c = a + [3] %}{{ a, b, c, b + b, b[:1] + c }}",
    "{% set x | upper | trim %} a{% set y = 1 %}{{ y }} {% endset %}{{ x, y }}"
    "{% filter replace('a', 'b') %}aa{% endfilter %}",
    "{% macro m(a, b=a + 1, c=none) %}{{ a, b, c, late, n }}{% endmacro %}{% set late = 1 %}"
    "{% for n in [1] %}{{ m(1) }}{{ m(1, c=2) | length }}{{ m(b=2) }}{% endfor %}",
    "{% macro m(n) %}{{ n }}{% if n %}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(50) }}",
    "{% macro m(a) %}{{ varargs, kwargs }}{% endmacro %}{{ m(1, 2, b=3) }}",
    "{% macro m() %}<{{ caller(1) }}>{% endmacro %}{% call(x) m() %}{{ x }}{% endcall %}",
    "{% generation %}\n{% set x = 1 %}a{% endgeneration %}{{ x }}",
    "{% set ns = namespace(n=0) %}{% for i in range(5) %}{% set ns.n = ns.n + 1 %}{% endfor %}"
    "{% for i in range(3) %}a{% endfor %}{% for i in range(5) %}{{ i if i == 3 }}{% endfor %}"
    "{% for i in range(5) %}{% if not ns.loop %}{% set ns.loop = loop %}"
    "{% elif ns.loop.last %}{{ ns.n }}{% endif %}{% endfor %}",
    "{{ (range(50) | list + [1.0, true, -0.0, 'a', none, (1,)] * 2) | unique | list }}",
    "{% if 0 %}{{ 1 | unheard_of }}{% endif %}",
    "{% for v in [nothing, none, true, 1, 1.0, 'a', [], {}, {}.items(), range(1), namespace()] %}"
    "{{ v is defined, v is none, v is boolean, v is true, v is false, v is integer, v is float,"
    " v is number, v is string, v is mapping, v is iterable, v is sequence }}{% endfor %}",
]

FAILURES = [
    *(
        "{{ " + source + " }}"
        for source in [
            *("nothing.x", "nothing[0]", "nothing()", "nothing + 1", "'a' + 1", "'a' + none"),
            *("1 / 0", "1 // 0", "1 % 0", "'a' < 1", "1 in 'a'", "1 in none", "-'a'", "tools[1:]"),
            *("none | length", "numbers | select | length", "nothing | tojson", "1 | items | list"),
            *("numbers.append(1)", "'a'.split('')", "numbers[::0]", "range(100001)", "1 | nope"),
            *("'%s %s' % 1", "'{} {}'.format(1)", "'-'.join([1])", "[1, 'a'] | sort"),
            *("", "1 +", "(1", "[1 2]", "'a", "1 ? 2", "'\\x1'"),
        ]
    ),
    *("{% if 1 %}", "{% endif %}", "{% for x in 1 %}{% endfor %}", "{% break %}", "{# a", "{{ 1"),
    "{% for a, b in ['xy', 'z'] %}{% endfor %}",
    *("{% raw %}a", "{% nope %}", "{% set a, b = [1] %}", "{% set nested.a = 1 %}"),
    "{% macro m() %}{% endmacro %}{{ m(1) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(b=1) }}",
]


@pytest.fixture(scope="module")
def driver(build_dir):
    with chat_driver(build_dir) as running:
        yield running


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("source", ["{{ " + line + " }}" for line in EXPRESSIONS] + TEMPLATES)
def test_renders_as_jinja2(driver, source):
    expected = jinja2_render(source, MESSAGES, **VARIABLES)
    assert driver.render(source, MESSAGES, **VARIABLES).text == expected


@pytest.mark.parametrize("source", FAILURES)
def test_fails_as_jinja2_and_names_the_line(driver, source):
    with pytest.raises(Exception):  # noqa: B017, PT011 (Python's own errors pass through Jinja2)
        jinja2_render(source, MESSAGES, **VARIABLES)
    assert "line 3:" in driver.render("a\nb\n" + source, MESSAGES, **VARIABLES).error


def test_floats_print_as_in_python(driver):
    generator = random.Random(1)
    floats = [struct.unpack("d", generator.randbytes(8))[0] for _ in range(1000)]
    floats += [digits * 10.0**power for power in range(-8, 20) for digits in (1, -1.25, 1 / 3)]
    floats += [2.0**power for power in range(-1074, 1024)]
    floats = [number for number in floats if math.isfinite(number)]
    shown = driver.render("{{ floats | join(' ') }}", MESSAGES, floats=floats).text
    assert shown.split() == [repr(number) for number in floats]


def test_large_mappings_are_not_searched_in_order(driver):
    """That would take more steps than are allowed."""
    table = {f"key{i}": i for i in range(15_000)}
    source = "{% for key in table | unique %}{{ table[key] }}{{ table.other }},{% endfor %}"
    assert driver.render(source, MESSAGES, table=table).text == jinja2_render(
        source, MESSAGES, table=table
    )
