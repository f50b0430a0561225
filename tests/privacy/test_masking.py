import base64
import random
import re
import string
import subprocess
import sys
import time
from datetime import date, datetime
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stdnum import luhn
from stdnum.cn import ric

from kb_distill.core.errors import KBError
from kb_distill.privacy.masking import Masker

MASKER = Masker("a secret")
# Keys are drawn here, so that secret scanners find none in this file.
TOKEN = "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=40))
KEY_LINES = re.findall(".{1,64}", base64.b64encode(random.Random(2).randbytes(1157)).decode())

# What stands between « and » is masked, and nothing else.
PERSONAL = """
Write to «jane.doe+kb@mail.example.com».
Ask «JANE@EXAMPLE.ORG» or «o'neill@corp.local», <«josé@example.es»>.
[«jane@example.com»](mailto:«jane@example.com»?cc=«bob%40example.com»)
Mail _«jane\\_doe@example\\.com»_\\.
«jane [at] example [dot] com» or «jane at example dot com»
邮箱是«zhang.wei@example.cn»，或«１２３４５６＠ｑｑ．ｃｏｍ»。
Support «help@example.com»: open daily
«+1 206 555 0100», «+44 (0)20 7946 0958», «+49 30/901820», «+33 1 42 68 53 00»
«+12065550100» and «0044 20 7946 0958» and «(+86) 138 1234 5678»
«+1 206 555 0100» 24 hours a day
«+1-555-123-4567» or «+44 7700 900123»
«(206) 555-0100», «206-555-0100», «206.555.0100», «1-800-555-0199», «555-123-4567»
It is «206\u00a0555\u00a00100» or «206\u2011555\u20110101» or «(206)&nbsp;555-0102».
\\«(206\\) 555\\-0100» and «206-555-0101»x12
«206-555-0100» «206-555-0101»
London «020 7946 0958», Sydney «(02) 9876 5432», Paris «01 42 68 53 00», «07911 123456»
请找«13812345678»或«138-1234-5678»，«１３９　１２３４　５６７８»。
«13812345678»,«13912345678»/«13712345678»
| Zhang | «13812345678» |
总机«010-62751234»转8，«（021）6275 1234»，«0755-86013388»，«400-810-8888»
电话：«62751234»、«62755678»
Tel. «555-0100», phone number is «2065550100», Fax«5550101»
[Call us](tel:«+12065550100»)
Visa «4111 1111 1111 1111» 12/29, «5500-0000-0000-0004», «378282246310005», «3782 822463 10005»
«4111 1111 1111 1111» 123
卡号«6222 0212 3456 7890 128»，«４１１１１１１１１１１１１１１１»
Card number: «1234 5678 9012 3456»
他是«11010519491231002X»，她是«440524 19800101 0014»。
身份证号码为«110105491231002»，护照号«E12345678»
«078-05-1121», SSN «078051120», «AB 12 34 56 C», «A123456(3»), «A123456789»
«390.533.447-05», «54362315K», «RCCMNL83S18D969H»
IBAN «GB82 WEST 1234 5698 7654 32» TODAY
«AKIAIOSFODNN7EXAMPLE» and «wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY»
密钥«sk-proj-TOKEN»。«ghp_TOKEN», «hf\\_TOKEN».
«eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.TOKEN».
api_key = "«0f3a9c1e5b7d2468ace013579bdf2468»"
Authorization: Bearer «TOKEN7»
"password": "«Tr0ub4dor&3»" and 密码：«hunter22»。
postgres://app:«s3cretpw»@db.example.com/main
«jane@example.com» # on call, «bob@example.com» $40 an hour
T: «4155550117» M: «555-0118» | f. «5550119»
Ph. «555 0120», Phone (evenings): «5550121», Téléphone : «0142685300»
Ring Dr. Ames on «555-0122» before noon. Text Ida at «5550123».
Call the front desk on «5550124». Ida's number is «5550125».
Her mobile, for emergencies only, is «555-0126».
Next of kin contact: Ida Marsh, «5550127»
Try «555-0128» (home) or «555-0129» (work).
Ida Marsh, «4155550130». You can get Jo on «4155550133».
Phones of the crew. Ida: «555-0134», Jo (cook) - «555-0135», Office «5550136»
Numbers to ring: «5550100», «5550101», «5550102», «5550103» and «5550104»
The contacts are below. Gates «4155550131», pumps «02079460132».
Sie erreichen Frau Roth unter «9018200». Telefonnummer: «9018201»
Passport (German): «C01X00T47», and Ida's driver's licence number is «MARSH657054IM9IJ».
Her SSN, as given on the form, is «078051121».
The password for the guest network is «Wren$4410». The root password was changed to «k1ngfisher».
User: ida / Pass: «Crane#118», pw=«t3rnstone», login: ida / «Swift!204»
Sign in with the password «Pl0ver(9)x» today.
Das Passwort für den Router lautet «Grüße2024!»
Password: «swordfish»
The Wi-Fi password is «marmalade». Use «Gull%5512» as the password. DB_PASSWORD=«puffin»
The password for the safe is «445566». P/W: «Skua*9021»
The passphrase is "«correct horse battery staple»".
**Password:** «$ilver77»
The PIN for the safe is «4821». Door code: «90417»
The API key for staging is «0f3a9c1e5b7d2468ace0».
DOB: «03/14/1985», date of birth «1979-11-02», born on «3rd March 1990» in Leeds
Birthday: «June 9», geb. «24.12.1961», 出生日期：«1988年5月17»日
«221B Baker» Street, London «NW1 6XE»
Flat «36», «18 Mill» Lane. She lives at «48 Alder» Close.
Write to «1600 N. Maple» Ave, Apt «12», Salem, OR «97301».
«Linden»straße «14», «10115» Berlin; «Kieler »Str. «3a»
«12» rue «de la Paix», «75002» Paris; Calle «Mayor» «5»; PO Box «118»
Address: «Kauppakatu 7 B», «00100 Helsinki»
住在中山路«123»号«1752»栋«301»室
""".strip().splitlines()

HARMLESS = """
Version 2.6.32-5-686, 10.0.19041.1415, 1.2.3+20190101, 4:5.27.11-1, 120.0.6099.109
2024-01-15, 15.01.2024, 01/15/2024, 20240115, 2024-01-15 10:30:00 +0100, 1999-2004
Mon, 22 Mar 2010 00:37:31 +0100, 2024年1月15日, 1700000000, 1700000000000, 20240115103000
Call on 2024-01-15, or phone 15.01.2024. Contact 192.168.100.200, call 2019-2021.
ports 8080, 49152-65535, 192.168.100.200:8080, 10.0.0.0/16, 2001:db8::8a2e:370:7334
ISBN 978-0-306-40615-7, 0-306-40615-2, 9780306406157, ISBN 020-161-5860
Closes: #1034567, bug 206-555-0100, CVE-2021-44228, RFC 2822, doi:10.1145/3292500.3330701
sha256 e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
commit da39a3ee5e6b4b0d3255bfef95601890afd80709, sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=
123e4567-e89b-12d3-a456-426614174000, 00000000-0000-4111-1111-111111111111
17179869184, 13812345678 bytes, 大小为13812345678，1,234,567,890, 0.13812345678, 15000000000
256 512 1024 and 4096 8192 1024 2048 and 4000 5000 6000 7000 and 12 415 233 2871 90
user@host:~$ ls, root@web.example.com:/etc# ls, [me@web.example.com ~]$ ls
ssh -p 22 me@web.example.com, scp a me@web.example.com:/srv, git@github.com:org/repo.git
scp a me@web.example.com:b, https://lists.example.org/20140211193904.GX24404@host.example.edu
pkg@1.2.3, @scope/pkg@latest, logo@2x.png, getty@tty1.service, ftp://anonymous@ftp.example.org
Look at the dot product. The call returns 1234567. Mobile users reached 12345678.
password: required, password=$DB_PASSWORD, api_key = "your-api-key-here", token = get_token_v2()
hf_hub_download_with_retries, sk-learn-compatible-estimators, task-0123456789abcdef
/usr/share/doc/Debian/Reference2/chapter, DescribeReservedInstancesModifications20
The password is incorrect. Password: required. The password for it is hashed with SHA-256.
Passwords are set in /etc/pam.d/common-password, see passwd(1). The password limit is 8-character.
password = getpass(), password: str, "password": "<your password>", --password $PW1
Pass 2 of 3. First pass: slow. Pin 1234 is ground.
Mobile data use was 12345678 bytes. Call it on 2024-01-15.
The limit is 4155550130.
Serial 2024011510 and 2147483647 are no phone numbers.
Released on 14 March 1985. Luther was born on 10 November 1483. Born in 1985.
In 1886 Robert Lane paid. The 2 Hard Drive bays and the 1982 Supreme Court ruling. Parkplatz 3.
Address: 192.168.0.1 port 80
Address: 0x7ffe 4000 stack
""".strip().splitlines()


def shape(text):
    return re.sub(
        r"\d", "0", "".join("A" if c.isupper() else "a" if c.islower() else c for c in text)
    )


@pytest.mark.parametrize("line", PERSONAL)
def test_personal_data_is_replaced_in_the_same_shape(line):
    line = line.replace("TOKEN", TOKEN)
    text = re.sub("[«»]", "", line)
    found = MASKER.replacements(text)
    assert [r.original for r in found] == re.findall("«(.*?)»", line)
    masked = MASKER.mask(text)
    assert shape(masked) == shape(text)
    assert not any(r.original in masked for r in found)
    assert all(a.isascii() == b.isascii() or a in "éüß" for a, b in zip(text, masked, strict=True))


@pytest.mark.parametrize("text", HARMLESS)
def test_other_numbers_and_signs_survive(text):
    assert MASKER.replacements(text) == []


@pytest.mark.parametrize(
    "writings",
    [
        ["+1 206 555 0100", "(206) 555-0100", "206\\-555\\-0100", "Tel: 2065550100"],
        ["+86 138 1234 5678", "手机13812345678", "１３８１２３４５６７８"],
        ["+44 20 7946 0958", "020 7946 0958"],
        ["4111111111111111", "4111-1111-1111-1111"],
    ],
)
def test_a_number_has_one_stand_in_however_it_is_written(writings):
    assert len({int(re.sub(r"\D", "", MASKER.mask(text))[-10:]) for text in writings}) == 1


def test_prefixes_and_endings_stay():
    assert MASKER.mask(f"sk-ant-api03-{TOKEN}").startswith("sk-ant-api03-")
    assert MASKER.mask("+44 20 7946 0958").startswith("+44 20 ")
    assert MASKER.mask("Jane@Example.org").lower() == MASKER.mask("jane@example.org")
    assert MASKER.mask("jane@example.org").endswith(".org")


@given(st.text(string.digits, min_size=14, max_size=14), st.text(min_size=1))
def test_a_card_still_passes_its_check(middle, secret):
    card = f"4{middle}{luhn.calc_check_digit('4' + middle)}"
    masked = Masker(secret).mask(f"card {card}")[5:]
    assert masked != card and masked[0] == "4" and luhn.is_valid(masked)


@given(st.dates(), st.integers(0, 999))
def test_a_chinese_id_still_has_a_date_and_a_check_digit(birth, serial):
    number = f"110105{1940 + birth.year % 80}{birth.month:02}{min(birth.day, 28):02}{serial:03}"
    number += ric.calc_check_digit(number + "0")
    masked = MASKER.mask(number)
    assert masked != number and shape(masked) == shape(number)
    assert masked[-1] == ric.calc_check_digit(masked) and ric.get_birth_date(masked)


@given(
    st.dates(date(1920, 1, 1), date(2030, 1, 1)),
    st.sampled_from(["%d.%m.%Y", "%m/%d/%y", "%Y-%m-%d", "%Y%m%d", "%d %B %Y", "%b %d, %Y"]),
)
def test_a_birth_date_becomes_another_real_date(birth, form):
    masked = MASKER.mask(f"DOB: {birth:{form}}")[5:]
    assert masked != f"{birth:{form}}" and datetime.strptime(masked, form)


def test_even_the_shortest_address_never_stands_for_itself():
    assert all(Masker(str(secret)).mask("1@2.cn") != "1@2.cn" for secret in range(500))


@pytest.mark.parametrize("gap", ["\n", " ", "\\n", "\n    "])
def test_a_private_key_is_masked_alike_wherever_chunks_cut_it(gap):
    lines = ["-----BEGIN RSA " + "PRIVATE KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----"]
    whole = MASKER.mask(gap.join(lines))
    assert whole.startswith(lines[0]) and whole.endswith(lines[-1])
    assert not any(line[:20] in whole for line in KEY_LINES)
    for cuts in [(0, 9, 18, 99), (0, 2, 24, 99), (0, 1, 26, 99)]:
        chunks = [gap.join(lines[a:b]) for a, b in pairwise(cuts)]
        assert gap.join(map(MASKER.mask, chunks)) == whole


def test_a_certificate_and_talk_of_keys_survive():
    for text in [
        "\n".join(["-----BEGIN CERTIFICATE-----", *KEY_LINES, "-----END CERTIFICATE-----"]),
        "It starts with -----BEGIN PRIVATE KEY----- and ends with -----END PRIVATE KEY-----.",
    ]:
        assert MASKER.mask(text) == text


def test_stand_ins_depend_on_the_secret_alone_and_torch_is_not_loaded():
    text = "jane@example.com, +1 206 555 0100"
    code = (
        "import sys; from kb_distill.privacy.masking import Masker;"
        "import kb_distill.models.licences;"
        f"print(Masker('a secret').mask({text!r}), 'torch' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed == f"{MASKER.mask(text)} False\n"
    assert Masker("another").mask(text) != MASKER.mask(text)


def test_an_edited_answer_keeps_the_stand_ins_of_its_passage():
    passage = MASKER.mask("Write to jane@example.com or ring +1 206 555 0100.")
    email, phone = re.search(r"to (\S+) or ring \+1 (.*)\.", passage).groups()
    answer = f"{email} or {phone.replace(' ', '-')}"
    assert MASKER.mask(answer) != answer
    assert MASKER.mask(answer, keep=passage) == answer
    assert MASKER.mask("jane@example.com", keep=passage) == email


def test_a_number_known_by_its_label_is_masked_without_it():
    passage = "电话：62751234。62751234全天有人接听。"
    masked = MASKER.mask(passage)
    assert "62751234" not in masked
    assert MASKER.mask("62751234", source=passage) == masked[3:11]


def test_stand_ins_lead_back_to_the_originals_with_or_without_escapes():
    text = "Mail jane@example\\.com or 13812345678"
    _, email, _, phone = MASKER.mask(text).split()
    assert MASKER.stand_ins(text) == {
        email: "jane@example\\.com",
        email.replace("\\", ""): "jane@example.com",
        phone: "13812345678",
    }


def test_a_house_number_leads_back_only_beside_its_street():
    assert min(map(len, MASKER.stand_ins("Lindenstraße 4"))) > 3
    assert "ße 4" in MASKER.stand_ins("Lindenstraße 4").values()


def test_a_pin_is_masked_in_an_answer():
    passage = "The PIN is 4821."
    assert MASKER.mask("4821", source=passage) == MASKER.mask(passage)[-5:-1] != "4821"


@pytest.mark.parametrize(
    "piece", ["password ", "password:", "Call Bo ", "1 ", "A", " ", "\tPhone", '"a,', "1 Elm Road "]
)
def test_time_grows_no_faster_than_the_text(piece):
    def seconds(count):
        began = time.process_time()
        MASKER.mask(f"Password  Phone\n{piece * (count // len(piece))}5550100  x")
        return time.process_time() - began

    assert seconds(8_000) < 24 * seconds(1_000) + 0.05


def test_levels():
    text = "Jane Smith, jane@example.com"
    assert Masker("s", "none").mask(text) == text
    assert Masker("s", "none").stand_ins(text) == {}
    assert Masker("s", "data").mask(text).startswith("Jane Smith, ")
    with pytest.raises(KBError, match="data, names or none"):
        Masker("s", "all")


PIECES = [*re.split("[«» ]", " ".join(PERSONAL)), *" \n\\()+-.@:/٣İß", "%40", "\u200b", "\ud800"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), max_size=10))
def test_any_text_keeps_its_length_and_can_be_restored(parts):
    text = " ".join(parts)
    masked = MASKER.mask(text)
    assert len(masked) == len(text)
    for r in MASKER.replacements(text):
        assert r.stand_in != r.original
        masked = masked[: r.start] + r.original + masked[r.start + len(r.stand_in) :]
    assert masked == text


@pytest.mark.model
def test_names_become_other_names_in_english_and_chinese():
    masker = Masker("a secret", "names")
    text = "Dr. Susan Okafor joined Microsoft in Paris. Okafor reads mail at so@example.com."
    masked = masker.mask(text)
    match = re.fullmatch(r"Dr\. (\w+) (\w+) joined Microsoft in Paris\. \2 reads mail .*", masked)
    assert match and not re.search("Susan|Okafor|so@example", masked)
    assert masker.mask("Who is Susan Okafor?") == f"Who is {match[1]} {match[2]}?"
    assert masker.mask(f"{match[1]} {match[2]}", keep=masked) == f"{match[1]} {match[2]}"
    assert masker.stand_ins(text)[match[2]] == "Okafor"

    masked = masker.mask("负责人是张伟，他和欧阳娜娜、孙悦然在北京工作。")
    assert re.fullmatch(r"负责人是\w{2,3}，他和\w{2,3}、\w{2,3}在北京工作。", masked)
    assert not re.search("张伟|欧阳|娜娜|孙悦|然", masked)
    assert masker.mask("张伟是谁？") == masked[4:].partition("，")[0] + "是谁？"
    assert masker.mask("请修正许可证的哈希值。") == "请修正许可证的哈希值。"
    # Past the model's window of 512 tokens.
    assert "Okafor" not in masker.mask("1, " * 270 + "and then Susan Okafor spoke.")
