from modules import shared

MOOD = "*glad*" if shared.is_chat() else ""
