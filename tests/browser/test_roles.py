"""Signing in, and what each role and token is offered."""

from playwright.sync_api import expect


def test_a_wrong_password_or_token_is_refused_in_words(visit, world):
    anyone = visit()
    anyone.page.goto(world.url)
    anyone.page.get_by_label("User").fill("nobody")
    anyone.page.get_by_label("Password").fill("not the password")
    anyone.button("Sign in").click()
    expect(anyone.main.get_by_role("alert")).to_have_text("the user or the password is wrong")
    for token in ("vdt_" + "0" * 64, "tökén ✓"):
        anyone.sign_in_with(token)
        expect(anyone.main.get_by_role("alert")).to_contain_text("this token is wrong")


def test_signing_out_ends_the_sign_in_and_another_tab_comes_back_where_it_was(visit, world):
    hana, other = visit("hacker"), visit()
    other.user, other.password = hana.user, hana.password
    other.page.goto(f"{world.url}/#/default/acme/scope")
    other.sign_in()
    assert hana.page.context.cookies() == [] and hana.page.evaluate("localStorage.length") == 0
    hana.button("Sign out").click()
    expect(hana.page.locator("h1")).to_have_text("Sign in")
    assert hana.page.evaluate("sessionStorage.length") == 0

    other.page.get_by_role("link", name="Inventory").click()
    expect(other.main.get_by_role("alert")).to_contain_text("Your sign-in has ended")
    expect(other.page.locator("body")).not_to_contain_text("acme")
    other.sign_in()
    expect(other.page.locator("h1")).to_have_text("Inventory")


def test_a_client_sees_only_vetted_findings_and_can_change_nothing(visit, world):
    vetted, hidden = (
        world.finding("exposed_env", "staging.acme.test"),
        world.finding("cors_reflects_origin", "api.acme.test"),
    )
    world.call("update_findings", findings=[vetted["id"]], status="confirmed", reason="It is real")
    cleo = visit("client")
    for page in ("overview", "findings", f"finding?id={vetted['id']}", "asset?value=api.acme.test", "runs", "scope"):
        cleo.open(f"acme/{page}")
        assert cleo.main.locator("button, [type=checkbox]").all_inner_texts() in ([], ["Report"]), page
        text = cleo.main.inner_text()
        assert hidden["title"] not in text and (vetted["title"] in text) == page.startswith(("overview", "finding")), (
            page
        )
    cleo.open(f"acme/finding?id={hidden['id']}")
    expect(cleo.page.locator("h1")).to_have_text("This page cannot be shown")


def test_a_hacker_asks_for_scope_and_only_an_admin_with_a_password_decides(visit, world):
    hana = visit("hacker")
    hana.button("New project").click()
    hana.answer("Create", Name="labs", Scope="labs.example\n*.labs.example")
    hana.button("Add entries").click()
    hana.answer("Add", Entries="other.example")
    expect(hana.main).to_contain_text("Waiting for approval 3")
    expect(hana.button("Approve")).to_have_count(0)

    agent = visit()
    agent.sign_in_with(world.cli("token", "create", "--admin", "--scope", "recon:read,project:rescope"))
    expect(agent.button("Sign out")).to_be_visible()
    agent.open("labs/scope")
    expect(agent.main).to_contain_text("vedette scope approve labs")
    expect(agent.button("Approve").or_(agent.page.get_by_role("link", name="Tokens"))).to_have_count(0)

    ada = visit("admin")
    ada.open("labs/overview")
    ada.main.get_by_role("link", name="Review it").click()
    ada.row("other.example").get_by_role("checkbox").check()
    ada.button("Reject").click()
    ada.answer("Reject")
    ada.page.get_by_label("Select all that are shown").check()
    ada.button("Approve").click()
    expect(ada.dialog.get_by_role("listitem")).to_have_text(["*.labs.example", "labs.example"])
    # What is asked for after the admin has looked is not approved with the rest.
    world.call("update_scope", "labs", add=["late.example"])
    ada.answer("Approve")
    ada.button("Exclude").click()
    ada.answer("Exclude", Entries="pay.labs.example")
    ada.button("Lift pay.labs.example").click()
    ada.answer("Lift")
    ada.row("lift:pay.labs.example").get_by_role("checkbox").check()
    ada.button("Approve").click()
    ada.answer("Approve")
    ada.button("Withdraw labs.example").click()
    ada.answer("Withdraw")
    states = {item["entry"]: item["state"] for item in world.call("get_project", "labs")["items"]}
    assert states == {"*.labs.example": "approved", "other.example": "rejected", "late.example": "pending"}


def test_a_token_is_made_used_within_its_scopes_and_revoked(visit):
    hana = visit("hacker")
    hana.open("tokens")
    hana.button("New token").click()
    expect(hana.dialog.get_by_label("recon:overwrite")).to_have_count(0)
    hana.dialog.get_by_role("combobox").select_option("acme")
    hana.answer("Create", Label="reader")
    secret = hana.dialog.get_by_label("Token").input_value()
    hana.button("Done").click()
    expect(hana.row("reader")).to_contain_text("recon:read · acme")
    expect(hana.page.locator("input")).to_have_count(0)

    reader = visit()
    reader.sign_in_with(secret)
    expect(reader.page.locator("h1")).to_have_text("Overview")
    expect(reader.button("Start a run")).to_have_count(0)
    hana.button("Revoke reader").click()
    hana.answer("Revoke")
    expect(hana.row("reader")).to_contain_text("Revoked")
    reader.page.get_by_role("link", name="Findings", exact=True).click()
    expect(reader.page.locator("h1")).to_have_text("Sign in")


def test_the_role_is_that_in_the_organisation_shown(visit, world):
    hana = visit("hacker")
    world.cli("org", "create", "second")
    world.cli("--org", "second", "org", "add-member", hana.user, "--role", "client")
    hana.page.reload()
    expect(hana.button("New project")).to_be_visible()
    hana.main.get_by_role("link", name="second").click()
    expect(hana.main).to_contain_text("No projects yet")
    expect(hana.page.locator(".account")).to_contain_text("Client")
    expect(hana.button("New project")).to_have_count(0)
