"""Every finder of personal data. Where two finds overlap, that of the earlier finder wins."""

from kb_distill.privacy.addresses import find_addresses
from kb_distill.privacy.births import find_births
from kb_distill.privacy.emails import find_emails
from kb_distill.privacy.identifiers import find_cards, find_ids
from kb_distill.privacy.keys import find_keys
from kb_distill.privacy.passwords import find_passwords
from kb_distill.privacy.phones import find_phones

FINDERS = (
    find_keys,
    find_passwords,
    find_emails,
    find_ids,
    find_cards,
    find_births,
    find_phones,
    find_addresses,
)
