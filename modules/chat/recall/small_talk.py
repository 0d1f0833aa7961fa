"""Tells questions from statements, and both from small talk such as "Thanks" and "Go on"."""

from ...store.words import words

QUESTION_MARKS = "?？؟"
# A message that starts with one of these asks something, even without a question mark.
QUESTION_WORDS = {"what", "which", "who", "when", "where", "why", "how", "did", "remind", "tell"}
# A shorter message that asks nothing is taken for small talk, in any language.
MIN_WORDS = 3
# English words that say nothing of a subject, as `words` splits them.
_FUNCTION_WORDS = """
    a about after again all also am an and any anything are as at be because been before being both
    but by can could d did didn do does doesn doing don down each else even ever for from get got
    had has have he her here hers him his how i if in into is isn it its just let like ll m may me
    might much must my next no nor not nothing now of off on once one only or other our out over re
    s same she should so some something still such t than that the their them then there these they
    this those to too up us ve very was wasn way we well were what when where which while who whom
    why will with won would yet you your"""
_PLEASANTRIES = """
    afternoon agreed ah ahead alright amazing appreciate awesome brilliant bye carry cheers continue
    cool elaborate evening exactly excellent explain fair fine further go going good goodbye great
    ha haha happened happens hello help helpful helps hey hi hm hmm idea interesting keep know later
    lol lot love lovely makes many mean more morning nice night nope oh ok okay perfect please
    proceed quite really remember remind right said say see sense sorry sounds sure tell thank
    thanks think true try understand understood useful wonderful works wow yeah yep yes"""
STOP_WORDS = frozenset((_FUNCTION_WORDS + _PLEASANTRIES).split())


def content_words(text: str) -> set[str]:
    return {word for word, *_ in words(text) if word.isalnum()} - STOP_WORDS


def is_question(text: str) -> bool:
    first_word = next((word for word, *_ in words(text)), "")
    return first_word in QUESTION_WORDS or any(mark in text for mark in QUESTION_MARKS)


def is_small_talk(text: str) -> bool:
    is_curt = len(list(words(text))) < MIN_WORDS and not is_question(text)
    return is_curt or not content_words(text)
