"""What a download leaves in place of the file that was wanted."""

import re

_STAND_INS = {
    rb"version https://git-lfs": "is a Git LFS pointer, not the file itself; run `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html[\s>]|head>|\?xml )": (
        "is a web page, probably a download's error page; fetch the raw file"
    ),
}


def not_the_file(head: bytes) -> str | None:
    """The cause and the way out, which follow the file's name."""
    return next((reason for pattern, reason in _STAND_INS.items() if re.match(pattern, head)), None)
