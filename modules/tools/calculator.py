"""Arithmetic, from a syntax tree. Nothing is ever run as code."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

MAX_CHARACTERS, MAX_BITS = 500, 4000
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
FROM_MATH = "sqrt exp log log2 log10 sin cos tan asin acos atan radians degrees floor ceil gcd"
CONSTANTS = {"pi": math.pi, "e": math.e}
TOO_LARGE = "the result is too large"


def calculate(expression: str) -> str:
    """Work out arithmetic exactly, such as 17 * (3 + sqrt(2))."""
    if len(expression) > MAX_CHARACTERS:
        raise ValueError(f"an expression has at most {MAX_CHARACTERS} characters")
    plain = expression.replace("^", "**").translate(str.maketrans("×÷−", "*/-")).strip(" =\n")
    try:
        value = _value(ast.parse(plain, mode="eval").body)
    except SyntaxError:
        raise ValueError("that is not an arithmetic expression") from None
    except OverflowError:
        raise ValueError(TOO_LARGE) from None
    return str(value) if isinstance(value, int) else f"{value:.15g}"


def _power(base: float, exponent: float) -> Any:
    if abs(base) > 1 and exponent * math.log2(abs(base)) > MAX_BITS:
        raise OverflowError
    return base**exponent


def _factorial(number: int) -> int:
    if number > MAX_BITS:
        raise OverflowError
    return math.factorial(number)


def _round(number: float, digits: int = 0) -> float:
    return round(number, max(digits, -MAX_BITS))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in FROM_MATH.split()},
    "abs": abs,
    "min": min,
    "max": max,
    "ln": math.log,
    "round": _round,
    "pow": _power,
    "factorial": _factorial,
}


def _value(node: ast.expr) -> float:
    result: Any
    match node:
        case ast.Constant(value=int() | float() as number):
            result = number
        case ast.Name(id=name) if name in CONSTANTS:
            result = CONSTANTS[name]
        case ast.BinOp(left, ast.Pow(), right):
            result = _power(_value(left), _value(right))
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            result = OPERATORS[type(op)](_value(left), _value(right))
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            result = OPERATORS[type(op)](_value(operand))
        case ast.Call(ast.Name(id=name), arguments, []) if name in FUNCTIONS:
            result = FUNCTIONS[name](*map(_value, arguments))
        case _:
            raise ValueError(f"{ast.unparse(node)} is not arithmetic that this knows")
    if isinstance(result, complex):
        raise ValueError("the result is not a real number")
    if result.bit_length() > MAX_BITS if isinstance(result, int) else not math.isfinite(result):
        raise OverflowError
    return result  # type: ignore[no-any-return]
