"""The built book, in a browser with no network. `make book` comes first."""

import json
import re
import subprocess
import sys
import threading
from collections import Counter
from functools import cache, partial
from html import unescape
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin

import nbformat
import pytest
import yaml
from playwright.sync_api import expect

from generated.verdicts import cite
from icml25 import papers
from icml25.harness import pages, paths
from icml25.harness.claims import KINDS
from icml25.harness.report import read_report
from sandbox import PATIENCE, python_path
from widgets import check_result_box, check_slider, lab_address

pytestmark = pytest.mark.slow

BOOK = paths.ROOT / "_build/html"
TOC = yaml.safe_load((paths.ROOT / "_toc.yml").read_bytes())
PAGES = [TOC["root"], *(entry["file"] for part in TOC["parts"] for entry in part["chapters"])]
PAGES += [f"book/api/{slug}" for slug in papers.slugs()]
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
CLAIMS = [claim for slug in papers.slugs() for claim in read_report(paths.RESULTS / slug)["claims"]]

PROSE = """() => {
    const copy = document.querySelector("article").cloneNode(true);
    for (const e of copy.querySelectorAll("pre, code, .sig, script, mjx-container")) e.remove();
    return copy.textContent;
}"""
# What sticks out on the right, unless it lies in a box that scrolls by itself.
TOO_WIDE = """() => {
    const edge = document.documentElement.clientWidth + 1;
    const boxed = (e) => e.tagName != "ARTICLE" && (
        (getComputedStyle(e).overflowX != "visible" && e.getBoundingClientRect().right <= edge)
        || boxed(e.parentElement));
    const found = [...document.querySelectorAll("article *")].filter((e) =>
        e.checkVisibility() && e.getBoundingClientRect().right > edge && !boxed(e.parentElement));
    const page = document.documentElement.scrollWidth > edge ? ["the page"] : [];
    return [...page, ...found.slice(0, 3).map((e) => e.outerHTML.slice(0, 150))];
}"""
# Formulas whose start is out of view.
CUT_OFF = """() => [...document.querySelectorAll("article div.math")].filter((box) =>
    [...box.querySelectorAll("mjx-c")].some((sign) =>
        sign.getBoundingClientRect().left < box.getBoundingClientRect().left - 1)
).map((box) => box.textContent.slice(0, 40))"""
# Formulas that are wider than their box, and those that say so.
SCROLLING = """() => [...document.querySelectorAll("article div.math")].filter((box) =>
    box.lastElementChild.scrollWidth > box.lastElementChild.clientWidth + 1).map((box) => box.id)"""
MARKED = """() => [...document.querySelectorAll("article div.math")].filter((box) =>
    getComputedStyle(box, "::after").content.includes("Scroll")).map((box) => box.id)"""
# Punctuation that has wrapped away from the formula before it.
STRANDED = """() => [...document.querySelectorAll("article span.math")].filter((formula) => {
    const after = formula.nextSibling, mark = new Range();
    if (!(after instanceof Text && /^[.,;:?)]/.test(after.data))) return false;
    mark.setStart(after, 0);
    mark.setEnd(after, 1);
    return mark.getBoundingClientRect().left < formula.getBoundingClientRect().right - 3;
}).map((formula) => formula.parentElement.textContent.slice(0, 40))"""
# Text whose brightness is close to that of the nearest background behind it.
FAINT = """() => {
    const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
    const light = ([r, g, b]) => 0.2126 * r + 0.7152 * g + 0.0722 * b;
    const behind = (e) => {
        const colour = parts(getComputedStyle(e).backgroundColor);
        return (colour[3] ?? 1) > 0.9 ? colour : behind(e.parentElement);
    };
    return [...document.querySelectorAll("article :is(p, li, td, th, pre, summary, .verdict)")]
        .filter((e) => Math.abs(light(parts(getComputedStyle(e).color)) - light(behind(e))) < 90)
        .slice(0, 3).map((e) => e.outerHTML.slice(0, 150));
}"""


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    assert (BOOK / "index.html").is_file(), "Run `make book` first."
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=BOOK)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def page(browser, site):
    """A page that fails its test on any error, and on any request that leaves the book."""
    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    with browser.new_context(viewport=DESKTOP, base_url=site) as context:
        context.set_default_timeout(1000 * PATIENCE)
        context.route(re.compile(f"^(?!{re.escape(site)})"), refuse)
        context.on("console", lambda line: line.type == "error" and faults.append(line.text))
        context.on("weberror", lambda event: faults.append(event.error))
        context.on("response", lambda reply: reply.status >= 400 and faults.append(reply.url))
        yield context.new_page()
    assert not faults


@cache
def anchors(path):
    return set(map(unescape, re.findall(r'\bid="([^"]+)"', path.read_text(encoding="utf-8"))))


def leads_somewhere(link, site):
    address, fragment = urldefrag(link)
    path = BOOK / unquote(address.removeprefix(site).partition("?")[0])
    return path.is_file() and (not fragment or unquote(fragment) in anchors(path))


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole(page, site, name):
    page.goto(f"{name}.html")
    page.evaluate("window.MathJax?.startup?.promise")
    assert not page.locator("mjx-merror, [data-mjx-error], mjx-mtext[style*=red]").count()
    # TeX, Markdown or a marker of ours that was left as it was typed
    assert not re.findall(
        r".{0,30}(?:\$|\\[a-zA-Z(\[]|\*\*|\[\[[A-Z]).{0,30}", page.evaluate(PROSE)
    )
    assert not page.evaluate(
        "[...document.images].filter((i) => !i.naturalWidth).map((i) => i.src)"
    )
    links = {urljoin(page.url, a) for a in page.evaluate("[...document.links].map((a) => a.href)")}
    inside = [link for link in links if not link.startswith(("https:", "javascript:", "mailto:"))]
    assert not [link for link in inside if not leads_somewhere(link, site)]

    page.evaluate("document.querySelectorAll('article details').forEach((d) => d.open = true)")
    for size, scheme in ((DESKTOP, "light"), (PHONE, "dark")):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("html")).to_have_attribute("data-theme", scheme)
        assert not page.evaluate(TOO_WIDE)
        assert not page.evaluate(CUT_OFF)
        assert not page.evaluate(STRANDED)
        assert not page.evaluate(FAINT)
        page.wait_for_function(f"() => String(({SCROLLING})()) == String(({MARKED})())")
        if size == DESKTOP:
            assert not page.evaluate(SCROLLING)

    if name.startswith("notebooks/"):
        assert page.locator("mjx-container").count() > 10
        expect(page.locator("a.eqref").first).to_be_attached()
        check_result_box(page, name.removeprefix("notebooks/"))
        offered = page.request.get(page.evaluate("document.querySelector('a[href$=ipynb]').href"))
        assert offered.json() == json.loads((paths.ROOT / f"{name}.ipynb").read_bytes())
        nbformat.validate(offered.json())


def test_the_welcome_page_has_a_card_for_each_paper(page):
    page.goto("index.html")
    expect(page.locator("a.paper-card:has(img)")).to_have_count(len(papers.slugs()))
    expect(page.get_by_role("cell", name="Control or search")).to_be_in_viewport()
    for slug in papers.slugs():
        (claim,) = (c for c in read_report(paths.RESULTS / slug)["claims"] if c["headline"])
        headline = page.locator(f'a.paper-card[href$="/{slug}.html"] .headline')
        expect(headline).to_have_text(f"Headline: {claim['statement']} {claim['verdict']}")


def test_a_chapter_s_result_comes_first_and_its_parts_work(page):
    page.goto("notebooks/online-conformal.html")
    assert page.locator(".result-box").bounding_box()["y"] < 1.5 * DESKTOP["height"]
    check_slider(page)
    page.locator("p", has_text="step against its slope").get_by_role("link", name="(2)").click()
    expect(page.locator("div.math:target .eqno")).to_contain_text("(2)")
    expect(page.locator("div.math:target")).to_be_in_viewport()
    solution = page.locator(".tag_hide-cell").first
    solution.locator("summary").click()
    expect(solution.get_by_text("A large step breaks up")).to_have_count(1)
    expect(solution.locator("p", has_text="A large step breaks up")).to_be_visible()


def test_a_run_s_page_has_the_box_and_the_slider(browser, tmp_path):
    notebook = nbformat.read(paths.NOTEBOOKS / "mnar-transfer.ipynb", 4)
    pages.write_chapter(notebook, tmp_path / "paper", "A title")
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "paper/notebook.html").as_uri())
        check_result_box(page, "mnar-transfer")
        check_slider(page)
        expect(page.get_by_text("%pip install")).to_have_count(0)


def test_a_tap_enlarges_a_figure_on_a_phone(browser, site):
    with browser.new_context(viewport=PHONE, has_touch=True, is_mobile=True) as context:
        page = context.new_page()
        page.goto(address := f"{site}notebooks/mnar-transfer.html")
        for figure in (page.locator("article img").first, page.locator(".slider img:visible")):
            figure.tap()
            enlarged = page.locator("dialog[open] img")
            expect(enlarged).to_have_attribute("alt", figure.get_attribute("alt"))
            box = enlarged.bounding_box()
            assert box["width"] >= 760  # as it was drawn, with labels of 13 pixels
            assert box["x"] >= 0  # or its left side could not be scrolled to
            page.get_by_role("button", name="Close").tap()
            expect(enlarged).to_have_count(0)
        assert page.url == address


def test_the_site_s_own_command_ends_in_jupyterlab(page, sandbox, tmp_path):
    """The command as the page gives it. Its new environment borrows other people's packages."""
    page.goto("book/get-the-code.html")
    command = page.locator(".install-command").inner_text()
    (tools := tmp_path / "tools").mkdir()
    shim = Path(__file__).with_name("borrowing_python.py").read_text(encoding="utf-8")
    (tools / "python3").write_text(f"#!{sys.executable}\n{shim}", encoding="utf-8")
    (tools / "python3").chmod(0o755)
    settings = {"allow_root": True, "ip": "127.0.0.1", "port": 0, "open_browser": False}
    (tools / "jupyter_config.json").write_text(json.dumps({"ServerApp": settings}))
    env = sandbox.env | {"PYTHONPATH": python_path()}
    env |= {f"JUPYTER_{kind}_DIR": str(tools) for kind in ("CONFIG", "DATA", "RUNTIME")}
    env |= {"PATH": f"{tools}:{env['PATH']}", "PIP_NO_INDEX": "1", "PIP_NO_CACHE_DIR": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    shell = subprocess.Popen(["bash", "-c", command], cwd=tmp_path, env=env, **pipes)
    address, token = lab_address(shell)
    listed = page.request.get(address.replace("/lab", f"/api/contents?token={token}")).json()
    assert {e["name"] for e in listed["content"]} == {f"{s}.ipynb" for s in papers.slugs()}

    folder = tmp_path / "icml25-book"
    notebook = page.request.get("_sources/notebooks/mnar-transfer.ipynb").json()
    notebook["cells"].append(nbformat.v4.new_code_cell("print(chapter.paths.ROOT)"))
    (folder / "mine.ipynb").write_text(json.dumps(notebook))
    run = [folder / ".venv/bin/python", "-m", "papermill", "mine.ipynb", "out.ipynb"]
    done = subprocess.run(run, cwd=folder, env=env, timeout=PATIENCE, **pipes)
    assert done.returncode == 0, done.stdout
    assert str(folder / ".venv") in nbformat.read(folder / "out.ipynb", 4).cells[-1].outputs[0].text


def test_an_entry_of_the_api(page):
    page.goto("book/api.html")
    page.locator("article").get_by_role("link", name="online_intervals").click()
    entry = page.locator("section#online-intervals")
    expect(entry).to_contain_text("from icml25.papers.online_conformal import online_intervals")
    for part in ("Takes:", "Returns:", ">>> intervals = ", "warmup"):
        expect(entry).to_contain_text(part)
    entry.get_by_role("link", name="Online conformal prediction").click()
    expect(page.locator(":target > h2")).to_contain_text("Use it on your data")


def test_a_phone_can_reach_a_chapter_from_the_menu(page):
    page.set_viewport_size(PHONE)
    page.goto("book/notation.html")
    page.locator(".primary-toggle:visible").click()
    page.locator("nav.bd-links").get_by_role("link", name="Estimating scaling laws").click()
    expect(page.locator("article h1")).to_contain_text("Estimating scaling laws")


def test_search(page):
    page.goto("book/index.html")
    page.locator(".search-button__button:visible").click()
    page.keyboard.type("Tweedie")
    page.keyboard.press("Enter")
    page.locator("#search-results a", has_text="ShaRP").first.click()
    expect(page.locator("article h1")).to_contain_text("ShaRP")


def test_search_knows_the_field_s_words_and_shows_no_tex(page):
    page.goto("search.html?q=ELBO")
    expect(page.locator("#search-results a", has_text="SYNC").first).to_be_visible()
    snippet = page.locator("#search-results li", has_text="SYNC: causes").locator("p.context")
    expect(snippet).to_contain_text("evidence lower bound")  # which lies among formulas
    assert not re.findall(r"[\\${}]", snippet.inner_text())
    expect(page.locator("#search-results")).to_contain_text("ELBO The evidence lower bound")
    page.locator("#search-results a", has_text="Glossary").first.click()
    page.locator("dt#term-ELBO + dd a").click()
    expect(page.locator("section:target")).to_contain_text("ELBO")


def test_the_scoreboard_opens_with_each_papers_headline(page):
    page.goto("book/scoreboard.html")
    rows = page.locator("article table").first.locator("tbody tr")
    expect(rows.first).to_be_in_viewport()
    cells = rows.evaluate_all("(rows) => rows.map((r) => [...r.cells].map((c) => c.innerText))")
    found = {re.search(r"\b[A-Z]{2}\d+\b(?=\.)", row[0])[0]: row for row in cells}
    headlines = [claim for claim in CLAIMS if claim["headline"]]
    assert len(cells) == len(headlines) == len(papers.slugs())
    for claim in headlines:
        _, published, ours, match, verdict, cost = found[claim["id"]]
        assert claim["published"] in published
        assert (match, verdict) == (claim["match"], claim["verdict"])
        has_run = verdict != "untested"
        if has_run:
            assert float(ours.split()[0]) == pytest.approx(claim["estimate"], rel=0.01)
        else:
            assert ours == "Not run yet"
        assert ("core-" in cost) == has_run


@pytest.mark.parametrize("name", ["index", "scoreboard", "closing"])
def test_a_tally_counts_the_kinds_apart(site, name):
    text = (BOOK / f"book/{name}.html").read_text(encoding="utf-8")
    lines = re.findall(r"<strong>[^<]+ \((\d+)\):</strong> ([^<]+)", text)
    for kind, (total, counts) in zip(KINDS, lines, strict=True):
        wanted = Counter(claim["verdict"] for claim in CLAIMS if claim["kind"] == kind)
        assert {v: int(n) for n, v in re.findall(r"(\d+) ([a-z ]+)", counts)} == wanted
        assert int(total) == wanted.total()


def test_the_scoreboard_filters_and_links(page):
    rows = page.locator("tr[data-verdict]:visible")

    def shown(count):
        expect(page.locator("output")).to_have_text(f"{count} of {len(CLAIMS)} claims")
        return sorted(
            re.match(r"[A-Z]+\d+", text)[0] for text in rows.locator("a").all_inner_texts()
        )

    page.goto("book/scoreboard.html")
    assert shown(len(CLAIMS)) == sorted(c["id"] for c in CLAIMS)
    for kind in KINDS:
        page.get_by_label("Kind").select_option(kind)
        wanted = [c["id"] for c in CLAIMS if c["kind"] == kind]
        assert shown(len(wanted)) == sorted(wanted)

    page.goto("book/scoreboard.html?verdict=not+supported")
    page.get_by_label("Data").select_option("real")
    wanted = [c["id"] for c in CLAIMS if (c["verdict"], c["data"]) == ("not supported", "real")]
    assert shown(len(wanted)) == sorted(wanted)

    page.reload()
    page.get_by_label("Part").select_option("Prediction and uncertainty")
    page.get_by_label("Words").fill("latest pid")
    assert shown(1) == ["OC5"]
    expect(page.locator("article h3:visible")).to_have_count(1)
    rows.locator("a").click()
    expect(page.locator(":target > h3")).to_contain_text("OC5")


def test_the_scoreboard_follows_back_and_reload(page):
    def check(query, **chosen):
        expect(page).to_have_url(re.compile(re.escape(f"scoreboard.html{query}") + "$"))
        expect(page.get_by_label("Kind")).to_have_value(chosen.get("kind", ""))
        expect(page.get_by_label("Words")).to_have_value(chosen.get("id", ""))
        wanted = [c for c in CLAIMS if chosen.items() <= c.items()]
        expect(page.locator("tr[data-verdict]:visible")).to_have_count(len(wanted))
        listed = page.locator(".toc-h3:not([hidden])").all_text_contents()
        shown = page.locator("article h3:visible").all_text_contents()
        assert [text.strip() for text in listed] == [text.removesuffix("#") for text in shown]

    page.goto("book/scoreboard.html")
    page.get_by_label("Kind").select_option("ours")
    page.get_by_label("Words").press_sequentially("OC5")
    page.reload()
    check("?kind=ours&words=OC5", kind="ours", id="OC5")
    page.locator("tr[data-verdict]:visible a").click()
    page.wait_for_url("**/online-conformal.html#*")
    page.go_back()
    check("?kind=ours&words=OC5", kind="ours", id="OC5")
    page.go_back()
    check("?kind=ours", kind="ours")
    page.go_back()
    check("")


@pytest.mark.parametrize("name", ["index", "scoreboard", "closing"])
def test_no_verdict_is_told_by_colour_alone(site, name):
    text = (BOOK / f"book/{name}.html").read_text(encoding="utf-8")
    badges = re.findall(r'class="verdict ([a-z-]+)"[^>]*>([^<]*)', text)
    assert len(badges) >= len(papers.slugs())
    for colour, words in badges:
        assert re.sub(r"^[A-Z]{2}\d+ ", "", words) == colour.replace("-", " ")


def test_the_closing_chapter_cannot_cite_a_verdict_that_the_record_lacks():
    assert "quantum-mapf.html#" in cite("[[QM6 untested]]")
    with pytest.raises(ValueError, match="the verdict is 'untested'"):
        cite("[[QM6 supported]]")
