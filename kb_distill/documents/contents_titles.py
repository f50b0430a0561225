"""What tables of contents and indexes are called, in any format."""

import re

CONTENTS_TITLE = re.compile(
    r"(?i)(?:table of )?contents|list of (?:tables|figures|examples)|(?:subject |general )?index"
    r"|(?:inhalts|stichwort|abbildungs|tabellen)verzeichnis|inhalt|table des matières|sommaire"
    r"|[íi]ndice|contenido|sumário|содержание|оглавление|目 ?[录錄次]|索 ?引"
)
