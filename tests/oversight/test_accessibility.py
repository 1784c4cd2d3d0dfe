"""axe on every page of the table of routes, light and dark."""

from axe_playwright_python.base import AXE_SCRIPT

from tests.oversight.test_routes import ANYONE, ROUTES, halfway
from tests.support import world as worlds

WCAG_22_AA = {"type": "tag", "values": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]}
COLOURS = {"type": "rule", "values": ["color-contrast", "link-in-text-block"]}
CHECK = """async ([runOnly, exclude]) => {
  for (const folded of document.querySelectorAll("details")) folded.open = true;
  const options = {runOnly, resultTypes: ["violations"], preload: false};
  const found = await axe.run({exclude}, options);
  return found.violations.flatMap(
    rule => rule.nodes.map(node => [rule.id, node.html, node.failureSummary]));
}"""
# What many pages share is checked once, with the inbox.
SHARED = [".sidebar", ".emergency", ".sheet > .banner", ".in-force", ".queue"]


def enter(page, client):
    cookie = {"name": "sessionid", "domain": "127.0.0.1", "path": "/"}
    page.context.add_cookies([cookie | {"value": client.cookies["sessionid"].value}])


def visits(cast, page, site):
    """Opens each page in turn, with the parts that load after it."""
    world = worlds.build(cast)
    outside, inside = halfway(cast.rita), cast.confirmed("olga")
    for row in ROUTES:
        if row.kind == "page":
            enter(page, outside if row.roles == ANYONE else inside)
            address = site + row.filled(world, "olga")
            assert page.goto(address).status == 200, row.address
            assert page.url.startswith(address), row.address
            page.wait_for_function(
                "() => !document.querySelector('.htmx-request, main:empty, .loading')"
            )
            yield row.address


def test_no_page_breaks_wcag_2_2_aa(cast, site, page):
    page.add_init_script(AXE_SCRIPT)
    violations = []

    def check(name, exclude=()):
        for scheme, rules in (("dark", COLOURS), ("light", WCAG_22_AA)):
            page.emulate_media(color_scheme=scheme)
            found = page.evaluate(CHECK, [rules, [*exclude]])
            violations.extend(f"{name}, {scheme}: {each}" for each in found)

    for address in visits(cast, page, site):
        check(address, [] if address == "/inbox" else SHARED)

    enter(page, cast.client("olga"))
    page.expected_statuses.add(404)
    page.goto(f"{site}/runs/none")
    check("An error page")
    page.get_by_role("button", name="Halt…").click()
    check("The halt control")
    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 375, "height": 700})
    page.get_by_role("button", name="Menu").click()
    check("The menu on a phone")
    assert not violations, "\n".join(violations)
