"""Ways about the inspector. A test names its server before `page`, so that the page is closed first."""

from urllib.parse import urlencode

from playwright.sync_api import expect


def visit(page, service, view="sessions", **params):
    """Go to another view, and wait until it is whole."""
    url = f"{service.url}/#{view}?{urlencode(params)}"
    if page.url.startswith(service.url):
        page.evaluate("url => new Promise(done => { onhashchange = () => done(); location = url })", url)
    else:
        page.goto(url)
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    expect(page.locator(".connection")).to_have_text("Live")


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def title(page):
    return page.get_by_role("heading", level=1)


def reported(session, **data):
    """The event of one model call."""
    return {"session": session, "type": "exchange.reported", "data": data}
