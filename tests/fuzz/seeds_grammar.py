"""Grammars: regular, recursive, ambiguous, and some that use all of the notation."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

from grammar_cases import random_expression

WRITTEN = [
    'root ::= "{" root "a}" | "{" root "b}" | "{" root "a"? "}" | "0"',
    'root ::= sum\nsum ::= term "," sum | term\nterm ::= [0-9]+ | "(" sum ")"',
    'root ::= ("\\"" char{3,30} "\\"" ","?){2,9}\nchar ::= [^"\\\\\\x00-\\x1F] | "\\\\" ["b]',
    'root ::= ([a-c]+ " "? | [é語 ]{2,21}){2,30}',
    'root ::= .* [a-c] .{4} | [^\\u2028\\U0001F600]{0,40} "ab"{200,}',
    '# why\r\nroot ::= # how\n  "\\x41\\t" tail-1 |\n'
    ' ( "(" [-\\]a-] { 1 , 2 }\n )\ntail-1 ::= | [+-]',
]


def seeds(_scratch: Path) -> Iterator[bytes]:
    yield from (text.encode() for text in WRITTEN)
    for seed in range(40):
        yield f"root ::= {random_expression(Random(seed), 5)[0]}".encode()
