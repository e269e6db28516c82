"""A person at the dashboard."""

from playwright.sync_api import Locator, Page, expect


class Visitor:
    def __init__(self, page: Page, url: str) -> None:
        self.page, self.url, self.user, self.password = page, url, "", ""
        self.main, self.dialog = page.locator("main"), page.get_by_role("dialog")
        self.faults: list[str] = []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda message: self.hear(message.type, message.text))
        page.on("request", lambda request: self.see(request.url))

    def hear(self, level: str, text: str) -> None:
        """Chromium reports here what the policy has blocked. A refusal by the server is no fault."""
        if level == "error" and "the server responded with a status of 4" not in text:
            self.faults.append(text)

    def see(self, url: str) -> None:
        if not url.removeprefix("blob:").startswith(f"{self.url}/"):
            self.faults.append(f"a request to {url}")

    def sign_in(self) -> None:
        self.page.get_by_label("User").fill(self.user)
        self.page.get_by_label("Password").fill(self.password)
        self.page.keyboard.press("Enter")
        expect(self.button("Sign out")).to_be_visible()
        self.settle()

    def sign_in_with(self, token: str) -> None:
        self.page.goto(self.url)
        self.button("Token").click()
        self.page.get_by_label("Token").fill(token)
        self.page.keyboard.press("Enter")

    def open(self, path: str) -> None:
        heading = self.page.locator("h1").element_handle()
        self.page.goto(f"{self.url}/#/default/{path}")
        heading.wait_for_element_state("hidden")
        self.settle()

    def settle(self) -> None:
        expect(self.page.locator("[aria-busy]")).to_have_count(0)

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def row(self, text: str) -> Locator:
        return self.main.locator("tbody tr", has_text=text)

    def answer(self, action: str, **fields: str) -> None:
        """Fills in the open dialog, and waits until what it asked about is done."""
        heading = self.page.locator("h1").element_handle()
        for label, text in fields.items():
            self.dialog.get_by_label(label).fill(text)
        self.dialog.get_by_role("button", name=action, exact=True).click()
        heading.wait_for_element_state("hidden")
        self.settle()

    def tab_to(self, target: Locator) -> None:
        expect(target).to_be_visible()
        for _ in range(60):
            if target.evaluate("it => it === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {target}")
