"""A page object for one browser tab on the dashboard. It also records script errors and requests to other origins."""

from playwright.sync_api import Locator, Page, expect

TIMEOUT_MS = 120_000
# Playwright's `expect` retries at intervals that grow to a second, and nearly every step waits for a page.
# This script returns as soon as the page is ready.
WAIT_UNTIL_IDLE = """async (timeoutMs) => {
    const deadline = Date.now() + timeoutMs;
    while (document.querySelector("[aria-busy]")) {
        if (Date.now() > deadline) throw new Error("the page is still loading");
        await new Promise((resolve) => setTimeout(resolve, 10));
    }
}"""


class DashboardTab:
    def __init__(self, page: Page, url: str) -> None:
        self.page, self.url, self.user, self.password = page, url, "", ""
        self.main, self.dialog = page.locator("main"), page.get_by_role("dialog")
        self.errors: list[str] = []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda message: self.on_console_message(message.type, message.text))
        page.on("request", lambda request: self.on_request(request.url))

    def on_console_message(self, level: str, text: str) -> None:
        """Records errors, which include CSP violations. A 4xx response is not recorded, because tests provoke those."""
        if level == "error" and "the server responded with a status of 4" not in text:
            self.errors.append(text)

    def on_request(self, url: str) -> None:
        """Records any request to another origin."""
        if not url.removeprefix("blob:").startswith(f"{self.url}/"):
            self.errors.append(f"a request to {url}")

    def sign_in(self) -> None:
        self.page.get_by_label("User").fill(self.user)
        self.page.get_by_label("Password").fill(self.password)
        self.page.keyboard.press("Enter")
        expect(self.button("Sign out")).to_be_visible()
        self.wait_until_idle()

    def sign_in_with(self, token: str) -> None:
        self.page.goto(self.url)
        self.button("Token").click()
        self.page.get_by_label("Token").fill(token)
        self.page.keyboard.press("Enter")

    def open(self, path: str) -> None:
        """Navigates to a page, and waits until it has replaced the previous page and finished loading."""
        heading = self.page.locator("h1").element_handle()
        self.page.goto(f"{self.url}/#/default/{path}")
        heading.wait_for_element_state("hidden")
        self.wait_until_idle()

    def wait_until_idle(self) -> None:
        self.page.evaluate(WAIT_UNTIL_IDLE, TIMEOUT_MS)

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def row(self, text: str) -> Locator:
        return self.main.locator("tbody tr", has_text=text)

    def submit_dialog(self, action: str, **fields: str) -> None:
        """Fills in the open dialog and submits it, and waits until the page has been refreshed."""
        heading = self.page.locator("h1").element_handle()
        for label, text in fields.items():
            self.dialog.get_by_label(label).fill(text)
        self.dialog.get_by_role("button", name=action, exact=True).click()
        heading.wait_for_element_state("hidden")
        self.wait_until_idle()

    def tab_to(self, target: Locator) -> None:
        expect(target).to_be_visible()
        for _ in range(60):
            if target.evaluate("element => element === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {target}")
