"""The files and folders that commonly hold secrets, by their names."""

import fnmatch
import re


def any_of(globs: str) -> re.Pattern[str]:
    """Matches a name, in any case, that one of these space-separated globs does."""
    return re.compile("|".join(map(fnmatch.translate, globs.split())), re.IGNORECASE)


SECRET_FOLDERS = any_of(".aws .azure .docker .gnupg .kube .ssh .secrets secrets")
SECRET_FILES = any_of(
    ".env .env.* *.env .envrc .netrc .npmrc .pypirc .pgpass *.pem *.key *.p12 *.pfx id_rsa* id_ecdsa* "
    "id_ed25519* credentials *credentials*.json secret.* secrets.* .secrets* client_secret*.json token.json "
    "service?account*.json"
)
