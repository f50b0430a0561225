"""The words with which people announce personal data, in a sentence or as a column's heading."""

import re
from typing import Literal, cast

from kb_distill.privacy.find import HAN

Label = Literal["phone", "card", "id", "password", "token", "birth", "address"]

WORDS: dict[Label, str] = {
    "phone": r"t[eé]l|(?:tele|cell|mobile|home|work)?phones?|t[eé]l[eé](?:phone|fon[eo]?)|mobile?"
    r"|mob|cell|(?:tele)?fax|hotline|helpline|landline|pager|whatsapp|sms|contacts?|kontakt"
    r"|(?:telefon|ruf|handy|mobil)nummer|direct line|móvil|celular|cellulare"
    "|电话|電話|手机|手機|传真|傳真|热线|熱線|座机|联系方式|携帯",
    "card": r"(?:credit|debit)?card|visa|mastercard|amex|kreditkarte"
    "|卡号|卡號|银行卡|信用卡|银行账号",
    "id": r"ssn|(?-i:SIN|NI|NHS|TIN)|nino|nric|aadhaar|cpf|dni|passports?|passeport|pasaporte"
    r"|social[ _](?:security|insurance)|national[ _](?:id|insurance|identity)|reisepass"
    r"|(?:identity|id)[ _]?card|tax[ _]id|driv\w{2,3}['’]?s? licen[cs]e|bank[ _]account|iban"
    r"|(?:pass|ausweis|steuer|konto)nummer|personalausweis"
    "|身份证|身份證|身分證|身份号码|证件号|护照|護照|社保号|驾驶证",
    "password": r"pass(?:words?|wd|phrase|code|wort)|pwd|kennwort|mot de passe|contraseña|senha"
    r"|(?:wi-?fi|wpa2?) key|密码|密碼|口令|パスワード",
    "token": r"secret|token|credentials?|(?:api|access|secret|private|account|auth|app|master"
    r"|signing|encryption|licen[cs]e)[ _-]?key|密钥|秘钥|令牌",
    "birth": r"d\.?o\.?b|date[ _]of[ _]birth|birth[ _]?(?:date|day)|born|geburts(?:datum|tag)"
    r"|(?<=\()b\.|geb(?:oren)?|date de naissance|née?(?= le)|fecha de nacimiento"
    "|出生|生日|生于|生年月日",
    "address": r"address|street|(?:post|postal|zip)[ _]?code|zip|anschrift|adresse|stra(?:ß|ss)e"
    r"|plz|dirección|地址|住址|住所|邮编",
}
# Too common in a sentence to say anything, but clear as the whole of a heading.
_ALONE: dict[Label, str] = {
    "phone": r"ph|handy|home|work|office|direct|emergency",
    "id": r"id[ _](?:number|no)|licen[cs]e[ _](?:number|no)|account[ _](?:number|no)",
    "password": r"pass|pw|(?-i:PIN)|pin[ _]code",
}
_NUMBER = r"numbers?|num|no|nr|nummer"
_HEADING = re.compile(
    rf"(?:(?:[^\W_]{{1,20}}[ _'’.-]{{1,3}}){{0,3}}?|[{HAN}]{{0,4}}?)(?:"
    + "|".join(f"(?P<{kind}>{words})" for kind, words in WORDS.items())
    + rf")(?:[ ._-]{{0,2}}(?:{_NUMBER}|details|info|information|line|\d|home|work)"
    "|[号號码碼日期番]){0,2}",
    re.IGNORECASE,
)
_HEADING_ALONE = re.compile(
    "|".join(f"(?P<{kind}>{words})" for kind, words in _ALONE.items()), re.IGNORECASE
)
LONGEST_HEADING = 60

_FILLER = (
    rf"(?:(?<![a-z])(?:{_NUMBER}|is|was|are|at|on|to|us|me|him|her|them|or|and)(?![a-z])|[\W_])"
)
# A few words of the same sentence, which end as if the value came next: "call Bo on",
# "phone (home):", "contact: Cy Test,". "The call returns" does not.
_ASIDE = (
    r"(?![a-z])(?:[^.!?;。\n]|(?<![a-z]{4})\.|\.(?! )){0,60}?"
    r"(?:(?<![a-z])(?:is|on|at|via|under|unter|ist|lautet|am|au|al|(?-i:[A-Z][a-z]+))(?![a-z])"
    r"|[:,=()，是为]| -)[\s\"'`*:]{0,4}"
)
_REACH = 80


def label(kind: Label, more: str = "") -> re.Pattern[str]:
    """Matches the words that announce a kind of value, and what may stand between them and it."""
    words = "|".join(filter(None, (WORDS[kind], more)))
    # Digits only before a comma, a slash or "or": the numbers earlier in a list.
    earlier = rf"{_FILLER}*\d[\d ()-]{{5,18}}\d(?=[,;/，、]| /| or | ?或)(?: ?或者?)?"
    return re.compile(
        rf"(?:(?<![a-z])|(?=[{HAN}]))(?:{words})(?:{_NUMBER}|[{HAN}]{{0,4}})"
        rf"(?:(?:{earlier})?{_FILLER}*|{_ASIDE})\Z",
        re.IGNORECASE,
    )


def follows(words: re.Pattern[str], text: str, start: int) -> bool:
    return words.search(text, max(0, start - _REACH), start) is not None


def heading_label(heading: str) -> Label | None:
    """The label must end it, as in "Work phone" or "Passport no.", but not "Password policy"."""
    if len(heading) > LONGEST_HEADING:
        return None
    words = re.sub(r"\(.*\)", "", heading).strip(" *_`\"':.#")
    for part in re.split(r" ?[/&,] ?| or | and ", words):
        if match := _HEADING_ALONE.fullmatch(part) or _HEADING.fullmatch(part):
            return cast(Label, match.lastgroup)
    return None
