"""What the name of a column says about it."""

import enum
import functools
import re
import unicodedata

from wsc_jax.fit.intake.paths import has_image_suffix


class Role(enum.Enum):
    LABEL = enum.auto()  # label, label_2, class name
    LABEL_CODE = enum.auto()  # class_id: the label only if no column spells it out
    OTHER_LABEL = enum.auto()  # true_label, predicted: classes, but not an annotator's
    ANSWER = enum.auto()  # annotator_2: what that person said
    PERSON = enum.auto()  # annotator: who said it
    FILE = enum.auto()
    METADATA = enum.auto()
    UNKNOWN = enum.auto()


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(word + ending for word in words.split() for ending in ("", "s"))


_LABEL = _vocabulary(
    "label lbl class classes classname classification category categories target candidate answer"
    " annotation species breed diagnosis klasse kategorie classe categorie etiquette etiqueta clase"
    " categoria etichetta класс метка 标签 类别 ラベル"
)
_PERSON = _vocabulary("annotator rater labeler labeller worker reviewer coder judge expert user")
_FILE = _vocabulary(
    "file filename filepath fname path image imagename img photo picture pic datei dateiname bild"
    " fichier archivo imagen foto файл 文件 文件名 ファイル"
)
_CODE = _vocabulary("id idx index no nr num number code")
_ACTS = _vocabulary("annotation answer classification")  # each of which has an id of its own
_WHO = _vocabulary(
    "username person author participant contributor volunteer tagger observer who reader grader"
    " radiologist pathologist initials bearbeiter annotateur anotador"
)
_DEEDS = _vocabulary("labeled labelled annotated completed created rated tagged classified")
_BESIDE_PEOPLE = _vocabulary("by name email assignment")
_NOT_AN_ANNOTATOR = _vocabulary(
    "true truth gt gold clean correct corrected final original old new previous before predicted"
    " pred prediction suggested given model super parent coarse fine"
)
_METADATA = _vocabulary(
    "note comment remark reason description date time timestamp created updated at by duration"
    " seconds confidence conf certainty score probability prob weight agreement count source url"
    " split fold subset batch width height size status checked verified email row uuid hash"
    " guid excluded"
    " kommentar bemerkung notiz notizen datum commentaire comentario nota fecha"
)
_RUN_TOGETHER = re.compile(  # WorkerId, once its capitals are lost
    r"\b(worker|annotator|user|assignment|annotation|image|label)(?=(id|status|name)\b)"
)


def words(header: str) -> list[str]:
    """`ClassName_2` as class, name, 2."""
    plain = unicodedata.normalize("NFKD", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))
    plain = unicodedata.normalize("NFC", re.sub(r"[\u0300-\u0302\u0308]", "", plain))
    return re.findall(r"\d+|[^\W\d_]+", _RUN_TOGETHER.sub(r"\1 ", plain.casefold()))


@functools.lru_cache(maxsize=4096)
def letters_of(header: str) -> str:
    """Equal for `LabelName`, `label_name` and `LABEL NAME`."""
    return "".join(words(header))


def names_path(wanted: str, path: str) -> bool:
    """Whether `wanted` is a path such as `meta.site.name`, or some steps of it in a row."""
    return f".{wanted.casefold()}." in f".{path.casefold()}."


def mentions_labels(header: str) -> bool:
    return not _LABEL.isdisjoint(words(header))


def heads_people(header: str) -> bool:
    """Whether a column so headed would say who answered, as worker_id and labeled_by do."""
    found = {word for word in words(header) if not word.isdecimal()}
    who = found & (_PERSON | _WHO) or ("by" in found and found & _DEEDS) or found == {"email"}
    return bool(who) and found <= _PERSON | _WHO | _DEEDS | _CODE | _BESIDE_PEOPLE


def heads_files(header: str) -> bool:
    return role_of(header) is Role.FILE and not has_image_suffix(header)


@functools.lru_cache(maxsize=4096)
def role_of(header: str) -> Role:
    found = set(words(header))
    if found & _METADATA or header == "#":
        return Role.METADATA
    if found & _NOT_AN_ANNOTATOR:
        return Role.OTHER_LABEL
    if found & _LABEL and found & _CODE:
        if found & _LABEL <= _ACTS and not found & {"code", "codes"}:
            return Role.METADATA
        return Role.UNKNOWN if found & {"task", "job", "project", "set"} else Role.LABEL_CODE
    if found & _LABEL:
        return Role.LABEL
    if found & _PERSON:
        rest = found - _PERSON - _CODE - {"name"}
        if any(word.isdecimal() or len(word) == 1 for word in rest) and not found & _CODE:
            return Role.ANSWER
        return Role.UNKNOWN if rest and not found & _CODE else Role.PERSON
    if found & _FILE:
        return Role.FILE
    return Role.METADATA if found & _CODE else Role.UNKNOWN
