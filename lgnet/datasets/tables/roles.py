"""What a column's name says about it."""

import re
from typing import Literal

from lgnet.datasets.image_names import folded

# Names without case, spaces or punctuation, the likeliest first.
IMAGE = (
    "image",
    "imagepath",
    "imagename",
    "imagefile",
    "filename",
    "filepath",
    "file",
    "path",
    "img",
    "images",
)
SPLIT = ("split", "subset", "partition", "set")
_PERSON = ("person", "personid", "pid", "identity", "track", "trackid", "trackerid", "tracklet", "tracker")

_NUMBER = {"id", "ids", "idx", "index", "no", "nr", "num", "number", "name"}
_SOMEONE = {"person", "people", "pedestrian", "ped", "subject", "identity", "individual", "object", "obj"}
_SOMEONE |= {"track", "tracker", "tracking", "tracklet", "reid", "worker", "employee"}
# Words for where an image came from, and who labelled it when.
_RECORDS = set(
    """
    camera cam channel video clip sequence seq scene frame location site place store source dataset batch
    folder file filename path url image img photo date time timestamp datetime day hour created updated
    modified lead annotator annotation annotated labeler labeller labeled labelled reviewer review reviewed
    author user editor checked verified status task job project session version uuid hash row comment
    comments note notes remark remarks description quality confidence score weather train test val valid
    is at by on
    kamera kommentar bemerkung notiz datum commentaire caméra cámara comentario 备注 摄像头 日期 时间 備考
    """.split()  # noqa: SIM905
)
_GLUE = {"is", "at", "by", "on"}

Role = Literal["person", "record", "perhaps a record", "attribute"]


def key(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name))


def find(header: list[str], names: tuple[str, ...]) -> int | None:
    keys = [key(name) for name in header]
    return next((keys.index(name) for name in names if name in keys), None)


def role(name: str) -> Role:
    """`camera_id` is a record, as all its words are of that kind. `logo location` is perhaps one."""
    words = set(re.findall(r"[^\W\d_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))
    if key(name) in _PERSON or (words & _SOMEONE and words & _NUMBER and words <= _SOMEONE | _NUMBER):
        return "person"
    if words & (_RECORDS - _GLUE) and words <= _RECORDS | _NUMBER:
        return "record"
    return "perhaps a record" if words & ((_RECORDS | _NUMBER) - _GLUE - {"no"}) else "attribute"
