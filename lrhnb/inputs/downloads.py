"""Other people's data, fetched from its source by commit and checked by SHA-256."""

from pathlib import Path
from urllib.parse import quote

import pooch

from lrhnb.cache import cache_folder
from lrhnb.errors import LrhnbError

GITHUB = "https://raw.githubusercontent.com"


class DownloadError(LrhnbError):
    """The source could not be reached, or sent other bytes than the pinned ones."""


def github_file(repository: str, commit: str, path: str, sha256: str) -> Path:
    """The local copy of one file of a GitHub repository, downloaded on first use."""
    pooch.get_logger().setLevel("WARNING")
    folder = cache_folder() / "downloads" / commit / Path(path).parent
    url = f"{GITHUB}/{repository}/{commit}/{quote(path)}"
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", Path(path).name, folder))
    except (OSError, ValueError) as error:
        cause = "its SHA-256 is wrong" if isinstance(error, ValueError) else type(error).__name__
        raise DownloadError(
            f"Cannot download '{path}' from github.com/{repository} ({cause}). Check your "
            f"connection, or get commit {commit} yourself and give the path of your copy."
        ) from error
