"""Made-up credentials, put together at run time so that no scanner takes this file for a leak."""

import random
import string


def letters(count, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(count).choices(alphabet, k=count))


API_KEY = "sk-" + "ant-api03-" + letters(93) + "AA"
GITHUB = "ghp" + "_" + letters(36)
AWS = "AKIA" + letters(16, string.ascii_uppercase + "234567")
JWT = "eyJ" + letters(30) + ".eyJ" + letters(61) + "." + letters(43)
PASSWORD = "Tr0ub4dor-" + letters(7)
DATABASE_URL = f"postgres://app:{PASSWORD}@db.internal:5432/shop"
KEY_LINES = [letters(64 + n)[n:] for n in range(4)] + [letters(18) + "=="]
PRIVATE_KEY = "\n".join(["-----BEGIN RSA " + "PRIVATE KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----"])
