"""Captions into sidecars and out of them, and out of photos. ExifTool is the other program, where it is installed."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree
from PIL import Image, PngImagePlugin

from fairseq_captrans.formats.caption import ReadingNotes
from fairseq_captrans.formats.captions import read_captions
from fairseq_captrans.formats.sidecar_writer import SidecarWriter
from fairseq_captrans.formats.sidecars import MARKS_FILE
from fairseq_captrans.formats.source_file import SourceFile
from fairseq_captrans.formats.xmp import ALT_TEXT, DESCRIPTION, Xmp
from fairseq_captrans.support.errors import UserError

needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="ExifTool is not installed")
DOG, XMP = Path("dog.jpg"), Path("dog.jpg.xmp")


def packet(body="", attributes=""):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
 xmlns:darktable="http://darktable.sf.net/" {attributes}>{body}</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def described(texts):
    items = "".join(f'<rdf:li xml:lang="{tag}">{text}</rdf:li>' for tag, text in texts.items())
    return f"<dc:description><rdf:Alt>{items}</rdf:Alt></dc:description>"


def photo(name, **options):
    Image.new("RGB", (16, 16)).save(name, **options)


def write(text, language="de", kind="xmp", naming=None, to=DOG, by_machine=True, overwrite=False):
    SidecarWriter(language, kind, naming, overwrite=overwrite).write(Path(to), [text], by_machine=by_machine)


def read(language="de", notes=None, **settings):
    return [(row.text, row.by_machine) for row in read_captions(SourceFile(Path(), **settings), language, notes)]


def items(path=XMP, field=DESCRIPTION):
    return Xmp.read(Path(path)).items(field)


def exiftool(*arguments):
    command = ["exiftool", "-overwrite_original", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photo(DOG)


@pytest.mark.parametrize("kind", ["xmp", "txt"])
@settings(max_examples=25)
@given(text=st.text("a狗 \u00a0<>&\"']\u200f", max_size=6).map("a{}ß".format))
@pytest.mark.slow
def test_what_we_wrote_comes_back_as_a_machines(kind, text):
    write(text, kind=kind)
    assert read() == [(text, True)]


@pytest.mark.parametrize(("kind", "name"), [("xmp", "dog.jpg.xmp"), ("txt", "dog.txt")])
def test_a_correction_is_a_persons_and_stays_until_overwrite(kind, name):
    before, path = DOG.read_bytes(), Path(name)
    write("Ein Hut.", kind=kind)
    assert read("fr") == []
    path.write_bytes(path.read_bytes().replace(b"Hut", b"Hund", 1))  # in XMP, only the default description
    corrected = path.read_bytes()
    assert read() == [("Ein Hund.", False)]
    for text in ("Ein Huhn.", "Ein Hund."):
        write(text, kind=kind)
        assert path.read_bytes() == corrected
    write("Ein Huhn.", kind=kind, overwrite=True)
    assert read() == [("Ein Huhn.", True)]
    write("Ein Huhn.", kind=kind, by_machine=False)  # accepted
    assert read() == [("Ein Huhn.", False)]
    assert DOG.read_bytes() == before


@pytest.mark.parametrize("name", ["dog.jpg.xmp", "dog.xmp", "dog.txt"])
def test_a_caption_that_a_person_writes_during_a_long_job_is_kept(name):
    photo("cat.jpg")
    writer, theirs = (
        SidecarWriter("de", name[-3:]),
        packet(described({"de": "Ein Hund."})) if "xmp" in name else b"Hund",
    )
    writer.write(Path("cat.jpg"), ["Eine Katze."], by_machine=True)
    Path(name).write_bytes(theirs)
    writer.write(DOG, ["Ein Huhn."], by_machine=True)
    assert {path.name: path.read_bytes() for path in Path().glob(f"dog*.{name[-3:]}")} == {name: theirs}


def test_all_else_in_a_sidecar_is_kept():
    history = '<darktable:history><rdf:Seq><rdf:li darktable:params="gz1+/="/></rdf:Seq></darktable:history>'
    nested = f"<darktable:source><rdf:Description>{described({'de': 'Anderes'})}</rdf:Description></darktable:source>"
    own = {"x-default": "A dog", "en-GB": "A dog", "fr": "Un chien"}
    XMP.write_bytes(packet(f"<!-- mine -->{history}{nested}{described(own)}", 'xmp:Rating="4"'))
    XMP.chmod(0o640)

    def nodes():
        return {(n.tag, str(n.attrib), (n.text or "").strip()) for n in etree.parse(XMP).iter()}

    before = nodes()
    write("Ein Hund.", overwrite=True)
    assert before < nodes()
    assert items() == [*own.items(), ("de", "Ein Hund.")]
    assert items(field=ALT_TEXT) == [("x-default", "Ein Hund."), ("de", "Ein Hund.")]
    assert (read(), read("en"), read("es")) == ([("Ein Hund.", True)], [("A dog", False)], [])
    assert XMP.stat().st_mode & 0o777 == 0o640
    os.utime(XMP, (1, 1))
    write("Ein Hund.")
    assert XMP.stat().st_mtime == 1


@pytest.mark.parametrize(
    "content",
    [
        packet(described({"x-default": "Rex"})),
        packet(attributes='dc:description="Rex"'),
        packet("<dc:description>Rex</dc:description>"),
        packet(described({"X-Default": "Rex"})).replace(b"dc:", b"d:").replace(b":dc=", b":d="),
        packet(described({"x-default": "Rex"})).decode().replace("UTF-8", "UTF-16").encode("utf-16"),
    ],
)
def test_text_of_no_known_language_stays_beside_ours(content):
    XMP.write_bytes(content)
    write("Ein Hund.")
    assert items() == [("x-default", "Rex"), ("de", "Ein Hund.")]
    assert read() == [("Rex", False)]
    write("Ein Hund.", overwrite=True)
    assert items() == [("x-default", "Ein Hund."), ("de", "Ein Hund.")]


def test_a_region_is_the_same_language_and_two_regions_are_not():
    XMP.write_bytes(packet(described({"de-DE": "Ein Hund", "pt-PT": "Um cão"})))
    write("Ein Hut.")
    write("Um cachorro.", "pt_BR")
    assert items() == [("de-DE", "Ein Hund"), ("pt-PT", "Um cão"), ("pt-BR", "Um cachorro.")]


def test_a_new_sidecar_does_not_hide_the_caption_in_the_photo():
    photo(DOG, xmp=packet(described({"x-default": "A dog", "en": "A dog"})))
    write("A hat.", "en")
    assert not XMP.exists()
    write("Ein Hund.")
    assert items() == [("x-default", "A dog"), ("en", "A dog"), ("de", "Ein Hund.")]


def test_an_old_machine_caption_that_was_copied_into_the_photo_is_still_a_machines():
    write("Ein Hut.")
    photo(DOG, xmp=packet(described({"x-default": "Ein Hut."})))
    write("Ein Huhn.")
    assert read() == [("Ein Huhn.", True)]


@pytest.mark.parametrize(
    ("there", "kind", "naming", "written"),
    [
        ([], "xmp", None, "dog.jpg.xmp"),
        ([], "xmp", "stem", "dog.xmp"),
        ([], "txt", "full", "dog.jpg.txt"),
        (["dog.XMP", "dog.CR2"], "xmp", None, "dog.XMP"),
        (["dog.xmp", "dog.jpg.xmp"], "xmp", None, "dog.jpg.xmp"),
        (["dog.xmp", "dog.jpg.xmp"], "xmp", "stem", "dog.xmp"),
        (["dog.jpg.txt"], "txt", None, "dog.jpg.txt"),
        (["dog.png", "dog.xmp"], "xmp", "stem", "dog.jpg.xmp"),
        (["dog.png"], "txt", None, "dog.jpg.txt"),
    ],
)
def test_the_sidecars_name(there, kind, naming, written):
    for name in there:
        Path(name).touch()
    write("Ein Hund.", kind=kind, naming=naming)
    assert [path.name for path in Path().iterdir() if b"Ein Hund." in path.read_bytes()] == [written]


def test_a_photo_is_never_its_own_sidecar():
    shutil.copy(DOG, "cat.txt")
    write("Eine Katze.", kind="txt", to="cat.txt", overwrite=True)
    assert Path("cat.txt").read_bytes() == DOG.read_bytes()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (packet("<dc:description>"), "line 4: this XMP is damaged"),
        (b"<notes/>", "not XMP"),
        (packet(described({"de": "&a;"})).replace(b"?>", b'?><!DOCTYPE x [<!ENTITY a "Hund">]>'), "DOCTYPE"),
    ],
)
def test_a_sidecar_that_cannot_be_read_is_named_and_left_alone(content, message):
    XMP.write_bytes(content)
    for attempt in (read, lambda: write("Ein Hund.", overwrite=True)):
        with pytest.raises(UserError, match=f"dog.jpg.xmp.*{message}"):
            attempt()
    assert XMP.read_bytes() == content


def test_the_marks_of_text_files_travel_with_their_folder(tmp_path_factory):
    Path(MARKS_FILE).write_text('{"file": "torn by a k')
    write("Ein Hund.", kind="txt")
    photo("twin.jpg")
    Path("twin.txt").write_text("Ein Hund.")
    os.chdir(shutil.copytree(".", tmp_path_factory.mktemp("other") / "copy"))
    assert read() == [("Ein Hund.", True), ("Ein Hund.", False)]


@pytest.mark.parametrize("suffix", ["jpg", "webp", "heic"])
def test_the_xmp_in_a_photo_is_read(suffix):
    pillow_heif.register_heif_opener()
    photo(f"bear.{suffix}", xmp=packet(described({"de": "Ein\n Bär"})))
    assert read() == [("Ein Bär", False)]


def test_xmp_behind_the_pixels_of_a_png_is_read():
    photo("bear.png")
    whole = Path("bear.png").read_bytes()
    with open("bear.png", "wb") as file:
        file.write(whole[:-12])  # all but the chunk that ends it
        PngImagePlugin.putchunk(file, b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + packet(described({"de": "Bär"})))
        file.write(whole[-12:])
    assert read() == [("Bär", False)]


def test_what_gives_no_caption_is_counted(capsys):
    for name in ("camera.jpg", "french.jpg", "twin.jpg", "twin.png"):
        photo(name)
    Path("broken.jpg").write_text("no photo")
    Path("dog.txt").touch()
    files = {"camera": {"x-default": "OLYMPUS DIGITAL CAMERA  "}, "french": {"fr": "Un chat"}, "twin": {"de": "Zwei"}}
    for name, texts in (files | {"gone": {"de": "Weg"}, "dog": {"x-default": "Rex"}}).items():
        Path(f"{name}.xmp").write_bytes(packet(described(texts)))
    notes = ReadingNotes()
    assert read(notes=notes) == [("Rex", False)]
    assert notes.dropped == {
        "a photo whose metadata cannot be read": 1,
        "in the language 'fr'": 1,
        "a sidecar that fits two photos": 1,
        "an XMP file with no photo beside it": 1,
    }
    assert "name no language, and are taken to be in 'de'" in capsys.readouterr().err
    assert read(notes=ReadingNotes(also_read=("en", "de"))) == []


def test_a_folder_of_sidecars_alone_names_the_photos():
    write("Ein Hund.")
    Path("cat.v2.txt").write_text("Eine Katze.")
    DOG.unlink()
    assert [(row.photo, row.by_machine) for row in read_captions(SourceFile(Path()), "de")] == [
        ("cat.v2", False),
        ("dog.jpg", True),
    ]


@needs_exiftool
@pytest.mark.slow
def test_exiftool_reads_what_we_wrote_and_keeps_our_mark():
    exiftool("-XMP:Rating=4", "-XMP:Subject=Rex", "-XMP-dc:Description-fr=Un chien", XMP)
    photo("cat.jpg")
    write("कुकुर <दौड्छ> & खेल्छ।", "ne")
    write("बिरालो।", "ne", to="cat.jpg")
    dog, cat = json.loads(exiftool("-json", "-validate", "-warning", "-XMP:all", XMP, "cat.jpg.xmp"))
    assert dog["Description-ne"] == dog["AltTextAccessibility-ne"] == "कुकुर <दौड्छ> & खेल्छ।"
    assert (dog["Rating"], dog["Subject"], dog["Description-fr"]) == (4, "Rex", "Un chien")
    assert cat["Description"] == cat["Description-ne"] == cat["AltTextAccessibility"] == "बिरालो।"
    assert dog["Validate"] == cat["Validate"] == "OK"
    exiftool("-XMP:Rating=5", XMP)
    exiftool("-XMP-dc:Description=कालो बिरालो।", "cat.jpg.xmp")
    assert read("ne") == [("कालो बिरालो।", False), ("कुकुर <दौड्छ> & खेल्छ।", True)]


@needs_exiftool
def test_the_manuals_command_copies_captions_into_the_photos():
    write("Ein Hund.")
    exiftool("-tagsFromFile", "%d%f.%e.xmp", "-XMP:all", "-ext", "jpg", "-r", ".")
    assert read() == [("Ein Hund.", True)]
    XMP.unlink()
    assert read() == [("Ein Hund.", False)]  # as the manual warns


@needs_exiftool
def test_what_exiftool_wrote_into_photos_is_read():
    for name in ("a.png", "b.tif", "c.tif", "d.jpg"):
        photo(name)
    exiftool("-XMP-iptcCore:AltTextAccessibility-de=Bär", "a.png", "b.tif")
    exiftool("-IPTC:Caption-Abstract=Löwe", "c.tif", "d.jpg")  # in Windows-1252
    exiftool("-IPTC:CodedCharacterSet=UTF8", "-IPTC:Caption-Abstract=Hündin", DOG)
    assert [text for text, _ in read()] == ["Bär", "Bär", "Löwe", "Löwe", "Hündin"]


@needs_exiftool
def test_iptc_in_a_code_page_needs_its_name():
    exiftool("-charset", "iptc=Cyrillic", "-IPTC:Caption-Abstract=Собака", DOG)
    with pytest.raises(UserError, match='encoding = "cp1251"'):
        read("ru")
    assert read("ru", encoding="cp1251") == [("Собака", False)]
    write("Кошка.", "ru")
    assert not XMP.exists()
