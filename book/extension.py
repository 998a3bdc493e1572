"""What the book adds to Sphinx: its downloads, its Colab buttons, and search by the glossary."""

import lzma
import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.config import Config
from stamp import BRANCH, COLAB, ROOT, WHEEL, address
from student import student_edition
from times import CHAPTERS, TIMES, table

GLOSSARY = ROOT / "book/reference/glossary.md"
ENTRY = re.compile(r"((?:^\w.*\n)+)  .*\{doc\}`[^`]*(notebooks/[\w-]+)>?`\.$", re.MULTILINE)

# On a phone the contents are a dialog, which would stay over the section that a link leads to.
# Closing it returns the focus to its button, so the page scrolls to the section afterwards.
CLOSE_THE_DRAWER = """addEventListener("click", ({ target }) => {
  const link = target.closest("dialog[open] a[href^='#']");
  if (!link) return;
  const drawer = link.closest("dialog");
  drawer.addEventListener("close", () => link.click(), { once: true });
  drawer.close();
});"""


def setup(app: Sphinx) -> None:
    app.add_js_file(None, body=CLOSE_THE_DRAWER)
    app.connect("config-inited", add_colab_buttons)
    app.connect("source-read", fill_in)
    app.connect("doctree-read", index_chapter)
    app.connect("doctree-resolved", mark_prose)
    app.connect("html-page-context", drop_thebe)
    app.connect("build-finished", write_mathjax)
    app.connect("build-finished", write_downloads)


def add_colab_buttons(app: Sphinx, config: Config) -> None:
    """Only once the book has an address. Text under ``{only} colab`` appears with them."""
    if repository := address()[1]:
        app.tags.add("colab")
        options = config.html_theme_options
        options["repository_url"] = f"https://github.com/{repository}"
        options["repository_branch"] = BRANCH
        options["launch_buttons"]["colab_url"] = COLAB


def fill_in(app: Sphinx, name: str, source: list[str]) -> None:
    """Replace ``{{wheel}}`` with its file's name, and ``{{times}}`` with the chapters' times."""
    if "{{wheel}}" in source[0]:
        app.env.note_dependency(str(ROOT / "rvos/__init__.py"))
        source[0] = source[0].replace("{{wheel}}", WHEEL)
    if "{{times}}" in source[0]:
        for path in (TIMES, *CHAPTERS):
            app.env.note_dependency(str(path))
        source[0] = source[0].replace("{{times}}", table())


def index_chapter(app: Sphinx, doctree: nodes.document) -> None:
    """Make a chapter the main search result for each term whose entry ends with a link to it."""
    if app.env.docname.startswith("notebooks/"):
        app.env.note_dependency(str(GLOSSARY))
        for terms, chapter in ENTRY.findall(GLOSSARY.read_text("utf-8")):
            if chapter == app.env.docname:
                entries = [("single", term, "", "main", None) for term in terms.splitlines()]
                doctree += addnodes.index(entries=entries)


def mark_prose(app: Sphinx, doctree: nodes.document, name: str) -> None:
    """Mark a table's long cells, which ``book.css`` keeps wider than one word on a phone."""
    for cell in doctree.findall(nodes.entry):
        if len(cell.astext().split()) >= 8:
            cell["classes"].append("prose")


def drop_thebe(app: Sphinx, name: str, template: str, context: dict, doctree: object) -> None:
    """Jupyter Book adds Thebe's scripts though it is off, and twice, which is a script error."""
    scripts = context["script_files"]
    context["script_files"] = [x for x in scripts if "thebe" not in f"{x.filename}{x.attributes}"]


def write_mathjax(app: Sphinx, error: Exception | None) -> None:
    """The repository keeps it compressed, at a quarter of its size."""
    if not error and app.builder.format == "html":
        name = app.config.mathjax_path
        script = lzma.decompress((ROOT / f"book/{name}.xz").read_bytes())
        Path(app.outdir, "_static", name).write_bytes(script)


def write_downloads(app: Sphinx, error: Exception | None) -> None:
    """The wheel, and an archive that is laid out as a checkout, so the same commands serve."""
    if error or app.builder.format != "html":
        return
    site = Path(app.outdir)
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", site, ROOT]
    subprocess.run(build, check=True)
    with ZipFile(site / "rvos-book.zip", "w", ZIP_DEFLATED) as archive:
        archive.write(site / WHEEL, f"rvos-book/{WHEEL}", compresslevel=0)
        archive.writestr("rvos-book/requirements.txt", f"./{WHEEL}[lab]\npytest>=8\n")
        for path in (ROOT / "LICENSE", *CHAPTERS):
            archive.write(path, "rvos-book" / path.relative_to(ROOT))
        for name, text in student_edition().items():
            archive.writestr(f"rvos-book/assignments/{name}", text)
