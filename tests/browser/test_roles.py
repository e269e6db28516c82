"""Tests signing in, and which controls each role and each token is offered."""

from playwright.sync_api import expect


def test_a_wrong_password_or_token_shows_an_error(open_tab, instance):
    anonymous = open_tab()
    anonymous.page.goto(instance.url)
    anonymous.page.get_by_label("User").fill("nobody")
    anonymous.page.get_by_label("Password").fill("not the password")
    anonymous.button("Sign in").click()
    expect(anonymous.main.get_by_role("alert")).to_have_text("the user or the password is wrong")
    for token in ("vdt_" + "0" * 64, "tökén ✓"):
        anonymous.sign_in_with(token)
        expect(anonymous.main.get_by_role("alert")).to_contain_text("this token is invalid")


def test_signing_out_ends_every_session_and_signing_in_returns_to_the_page(open_tab, instance):
    hacker, other = open_tab("hacker"), open_tab()
    other.user, other.password = hacker.user, hacker.password
    other.page.goto(f"{instance.url}/#/default/acme/scope")
    other.sign_in()
    assert hacker.page.context.cookies() == [] and hacker.page.evaluate("localStorage.length") == 0
    hacker.button("Sign out").click()
    expect(hacker.page.locator("h1")).to_have_text("Sign in")
    assert hacker.page.evaluate("sessionStorage.length") == 0

    other.page.get_by_role("link", name="Inventory").click()
    expect(other.main.get_by_role("alert")).to_contain_text("Your session has ended")
    expect(other.page.locator("body")).not_to_contain_text("acme")
    other.sign_in()
    expect(other.page.locator("h1")).to_have_text("Inventory")


def test_a_client_sees_only_vetted_findings_and_can_change_nothing(open_tab, instance):
    vetted, hidden = (
        instance.finding("exposed_env", "staging.acme.test"),
        instance.finding("cors_reflects_origin", "api.acme.test"),
    )
    instance.call("update_findings", findings=[vetted["id"]], status="confirmed", reason="It is real")
    client = open_tab("client")
    for page in ("overview", "findings", f"finding?id={vetted['id']}", "asset?value=api.acme.test", "runs", "scope"):
        client.open(f"acme/{page}")
        assert client.main.locator("button, [type=checkbox]").all_inner_texts() in ([], ["Report"]), page
        text = client.main.inner_text()
        assert hidden["title"] not in text and (vetted["title"] in text) == page.startswith(("overview", "finding")), (
            page
        )
    client.open(f"acme/finding?id={hidden['id']}")
    expect(client.page.locator("h1")).to_have_text("This page cannot be shown")


def test_a_hacker_asks_for_scope_and_only_an_admin_with_a_password_decides(open_tab, instance):
    hacker = open_tab("hacker")
    hacker.button("New project").click()
    hacker.submit_dialog("Create", Name="labs", Scope="labs.example\n*.labs.example")
    hacker.button("Add entries").click()
    hacker.submit_dialog("Add", Entries="other.example")
    expect(hacker.main).to_contain_text("Pending approval 3")
    expect(hacker.button("Approve")).to_have_count(0)

    agent = open_tab()
    agent.sign_in_with(instance.cli("token", "create", "--admin", "--scope", "recon:read,project:rescope"))
    expect(agent.button("Sign out")).to_be_visible()
    agent.open("labs/scope")
    expect(agent.main).to_contain_text("vedette scope approve labs")
    expect(agent.button("Approve").or_(agent.page.get_by_role("link", name="Tokens"))).to_have_count(0)

    admin = open_tab("admin")
    admin.open("labs/overview")
    admin.main.get_by_role("link", name="Review them").click()
    admin.row("other.example").get_by_role("checkbox").check()
    admin.button("Reject").click()
    admin.submit_dialog("Reject")
    admin.page.get_by_label("Select all visible rows").check()
    admin.button("Approve").click()
    expect(admin.dialog.get_by_role("listitem")).to_have_text(["*.labs.example", "labs.example"])
    # An entry that is requested while the dialog is open must not be approved with the others.
    instance.call("update_scope", "labs", add=["late.example"])
    admin.submit_dialog("Approve")
    admin.button("Exclude").click()
    admin.submit_dialog("Exclude", Entries="pay.labs.example")
    admin.button("Remove pay.labs.example").click()
    admin.submit_dialog("Remove")
    admin.row("lift:pay.labs.example").get_by_role("checkbox").check()
    admin.button("Approve").click()
    admin.submit_dialog("Approve")
    admin.button("Remove labs.example").click()
    admin.submit_dialog("Remove")
    states = {item["entry"]: item["state"] for item in instance.call("get_project", "labs")["items"]}
    assert states == {"*.labs.example": "approved", "other.example": "rejected", "late.example": "pending"}


def test_a_token_is_made_used_within_its_scopes_and_revoked(open_tab):
    hacker = open_tab("hacker")
    hacker.open("tokens")
    hacker.button("New token").click()
    expect(hacker.dialog.get_by_label("recon:overwrite")).to_have_count(0)
    hacker.dialog.get_by_role("combobox").select_option("acme")
    hacker.submit_dialog("Create", Label="reader")
    secret = hacker.dialog.get_by_label("Token").input_value()
    hacker.button("Done").click()
    expect(hacker.row("reader")).to_contain_text("recon:read · acme")
    expect(hacker.page.locator("input")).to_have_count(0)

    reader = open_tab()
    reader.sign_in_with(secret)
    expect(reader.page.locator("h1")).to_have_text("Overview")
    expect(reader.button("Start a run")).to_have_count(0)
    hacker.button("Revoke reader").click()
    hacker.submit_dialog("Revoke")
    expect(hacker.row("reader")).to_contain_text("Revoked")
    reader.page.get_by_role("link", name="Findings", exact=True).click()
    expect(reader.page.locator("h1")).to_have_text("Sign in")


def test_the_role_follows_the_selected_organisation(open_tab, instance):
    hacker = open_tab("hacker")
    instance.cli("org", "create", "second")
    instance.cli("--org", "second", "org", "add-member", hacker.user, "--role", "client")
    hacker.page.reload()
    expect(hacker.button("New project")).to_be_visible()
    hacker.main.get_by_role("link", name="second").click()
    expect(hacker.main).to_contain_text("No projects yet")
    expect(hacker.page.locator(".account")).to_contain_text("Client")
    expect(hacker.button("New project")).to_have_count(0)
