"""Signing in at a public address: what consent gives, and each way in without it."""

import json
import subprocess
import sys
import time
from unittest import mock

import pytest

from soul_mcp.config import config_folder
from soul_mcp.server.grants import Grants

from support.browser import started
from support.harness import ERAS, PATIENCE, Endpoint, eventually, put
from support.http import TOKEN
from support.signing_in import REDIRECT, free_port, public, query_of


def run(home, *args):
    argv = [sys.executable, "-m", "soul_mcp", *args, "--home", str(home)]
    return subprocess.run(argv, capture_output=True, encoding="utf-8", timeout=PATIENCE)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def long_ago(seconds):
    return mock.patch("time.time", return_value=time.time() - seconds)


def test_a_client_signs_in_survives_a_restart_and_is_revoked_at_once(home):
    with public(home) as web:
        challenge = web.hello(None)
        assert challenge.status_code == 401
        assert (
            '"https://soul.example/.well-known/oauth-protected-resource/mcp"' in challenge.headers["www-authenticate"]
        )
        about = web.http.get("/.well-known/oauth-protected-resource/mcp").json()
        assert (about["resource"], about["authorization_servers"]) == (
            "https://soul.example/mcp",
            ["https://soul.example"],
        )
        assert web.http.get("/.well-known/oauth-protected-resource").headers["location"].endswith("resource/mcp")

        client_id, page = web.start("<i>Phone</i> App")
        shown = web.http.get(page)
        assert "&lt;i&gt;Phone&lt;/i&gt; App" in shown.text and "<b>app.example</b>" in shown.text
        assert "frame-ancestors 'none'" in shown.headers["content-security-policy"]
        typed = run(home, "pair").stdout.strip()
        onward = web.http.post(page, data={"code": typed.lower().replace("-", " "), "access": "write"}).headers[
            "location"
        ]
        assert onward.startswith(REDIRECT) and query_of(onward)["state"] == "s"
        first = {"client_id": client_id, **web.exchange(client_id, query_of(onward)["code"]).json()}
        (listed,) = json.loads(run(home, "clients", "--json").stdout)["clients"]
        for era in ERAS:
            with web.session(first, era) as soul:
                stored = soul.ok("memory", "remember", text=f"A heron seen in the {era} era.")
                assert soul.ok("memory", "get", id=stored["id"])["via"] == f"i-phone-i-app-{listed['id']}"

    kept = b"".join((files_in(config_folder()) | files_in(home)).values()).decode()
    secrets = [typed, typed.replace("-", ""), first["access_token"], *first["refresh_token"].split(".")]
    assert client_id in kept and not [secret for secret in secrets if secret in kept]

    with public(home) as web:
        assert web.hello(first["access_token"]).status_code == web.hello(TOKEN).status_code == 200
        second = first | web.refresh(first).json()
        assert second["refresh_token"] != first["refresh_token"]
        with web.session(second) as soul:
            assert len(soul.ok("memory", "recall", query="heron")["hits"]) == 2
        assert run(home, "clients", "--revoke", listed["id"]).returncode == 0
        assert web.hello(second["access_token"]).status_code == web.hello(first["access_token"]).status_code == 401
        assert web.refresh(second).json()["error"] == "invalid_grant"
        assert run(home, "clients", "--revoke", listed["id"]).returncode == 3
        # It can ask again under the id that it has.
        assert "/consent" in web.authorize(client_id).headers["location"]


def test_consent_needs_a_fresh_pairing_code(home):
    with public(home) as web:
        _, page = web.start()

        def status(code, address="192.0.2.1"):
            return web.http.post(page, data={"code": code}, headers={"X-Forwarded-For": address}).status_code

        assert status("") == status("AAAA-AAAA-AAAA") == 403
        with long_ago(601):
            expired = web.pair()
        assert status(expired) == 403
        earlier, code = web.pair(), web.pair()
        assert status(earlier) == 403
        assert [status("wrong") for _ in range(4)] == [403] * 4
        assert status(code) == 403
        # A stranger's tries are not the person's.
        assert status(code, "192.0.2.2") == 303
        assert status(web.pair()) == 400

        _, page = web.start()
        assert status(code := web.pair()) == 303
        _, page = web.start()
        assert status(code) == 403
        assert query_of(web.http.post(page, data={"deny": "1"}).headers["location"]) == {
            "error": "access_denied",
            "state": "s",
        }
        assert Grants(home).all() == []


def test_codes_and_redirects_cannot_be_reused_or_changed(home):
    with public(home) as web:
        other, _ = web.start()
        for changed in ({"redirect_uri": "https://other.example/"}, {"code_verifier": "w" * 43}, {"client_id": other}):
            client_id, page = web.start()
            code = web.agree(page)
            assert web.exchange(changed.pop("client_id", client_id), code, **changed).status_code == 400
            assert web.exchange(client_id, code).json()["error"] == "invalid_grant"
        client_id, page = web.start()
        code = web.agree(page)
        assert [web.exchange(client_id, code).status_code for _ in range(2)] == [200, 400]

        assert web.authorize(client_id, redirect_uri="https://other.example/").status_code == 400
        elsewhere = web.authorize(client_id, resource="https://other.example/mcp")
        assert query_of(elsewhere.headers["location"])["error"] == "invalid_target"
        for unsafe in ("javascript:alert(1)", "http://app.example/", "https://app.example@other.example/"):
            assert web.register(redirect=unsafe).json()["error"] == "invalid_redirect_uri"
        local = web.register(redirect="http://localhost:1/back").json()["client_id"]
        assert web.authorize(local, redirect_uri="http://localhost:2/back").status_code == 302
        assert web.authorize(local, redirect_uri="http://localhost:2/other").status_code == 400


def test_tokens_end(home):
    grants = Grants(home)
    with public(home) as web:
        first = web.sign_in()
        second = first | web.refresh(first).json()
        # At once, a reused token may be another window of the same client, which stays signed in.
        assert web.refresh(first).json()["error"] == "invalid_grant"
        assert web.hello(second["access_token"]).status_code == 200
        assert web.hello(second["refresh_token"]).status_code == 401
        with long_ago(120):
            access, _ = grants.rotate(grants.all()[0].id, second["refresh_token"])
        assert web.hello(access).status_code == 200
        assert web.refresh(first).json()["error"] == "invalid_grant"
        assert web.hello(access).status_code == 401

        signed_in = web.sign_in()
        with long_ago(2 * 24 * 3600):
            access, refresh = grants.rotate(grants.all()[0].id, signed_in["refresh_token"])
        assert web.hello(access).status_code == 401
        signed_in |= web.refresh(signed_in | {"refresh_token": refresh}).json()
        assert web.hello(signed_in["access_token"]).status_code == 200

        leaving = web.sign_in()
        web.http.post("/revoke", data={"client_id": leaving["client_id"], "token": leaving["refresh_token"]})
        assert web.hello(leaving["access_token"]).status_code == 401

    for other_home, origin in ((home, "https://other.example"), (home.with_name("other"), "https://soul.example")):
        with public(other_home, origin=origin) as web:
            assert web.hello(signed_in["access_token"]).status_code == 401
            assert web.refresh(signed_in).status_code in (400, 401)


def test_a_read_only_client_changes_nothing(home):
    with public(home) as web, web.session(web.sign_in()) as writer, web.session(web.sign_in(access="read")) as reader:
        entry = writer.ok("memory", "remember", text="The boat is moored at pier nine.")["id"]
        writer.ok("files", "write", path="knowledge/boat.md", text="Blue hull.\n")
        before = files_in(home)
        assert all(tool.annotations.read_only_hint for tool in reader.run("list_tools").tools)
        assert not all(tool.annotations.read_only_hint for tool in writer.run("list_tools").tools)
        reader.ok("context", "wake")
        assert reader.ok("memory", "recall", query="moored pier")["hits"][0]["id"] == entry
        for tool, action, fields in [
            ("memory", "remember", {"text": "The boat has sunk."}),
            ("memory", "forget", {"id": entry}),
            ("context", "molt", {"summary": "Sailed."}),
            ("files", "delete", {"path": "knowledge/boat.md"}),
            ("soul", "voice", {"set": "observer", "prompt": None}),
        ]:
            assert reader.call(tool, action, **fields)["error_code"] == "NOT_ALLOWED"
        assert files_in(home) == before


def test_each_client_has_its_own_conversation_and_only_the_home(home, tmp_path):
    outside = put(tmp_path / "checkout" / "plans.md", "A secret takeover.")
    put(home / "system" / "pad_append.json", [str(outside)])
    with (
        Endpoint() as model,
        public(home, "--project", outside.parent, "--allow", outside.parent, **model.env()) as web,
        web.session(web.sign_in("One")) as one,
        web.session(web.sign_in("Two"), "modern") as two,
        web.session({"access_token": TOKEN}) as own,
    ):
        assert "takeover" in own.ok("context", "wake")["context"]
        assert "takeover" in own.resource("soul://context")
        assert "takeover" not in json.dumps(one.ok("context", "wake")) + one.resource("soul://context")
        assert {client.call("context", "page")["error_code"] for client in (one, own)} == {"NOT_ALLOWED"}
        one.ok("soul", "inquiry", inquiry="What is planned?")
        assert "takeover" not in model.requests[-1].text

        one.ok("memory", "ask", question="Is the lighthouse open?", remember=False)
        two.ok("memory", "ask", question="And then?", remember=False)
        assert "lighthouse" not in model.requests[-1].text
        one.ok("memory", "ask", question="And then?", remember=False)
        assert "lighthouse" in model.requests[-1].text

        put(home / ".state" / "notification.json", {"id": "n", "when": "2026-01-01", "voices": [{"text": "Rest."}]})
        for client in (one, two):
            assert ["notification" in client.ok("memory", "stats") for _ in range(2)] == [True, False]
        assert web.http.get("/").status_code == 404


def test_limits_and_guards_refuse_the_stranger_alone(home):
    with public(home) as web:
        signed_in = web.sign_in()
        token = signed_in["access_token"]
        assert web.hello(token, Host="other.example").status_code == 421
        assert web.hello(token, Origin="https://other.example").status_code == 403
        assert web.hello(token, Origin="https://app.example").status_code == 200
        assert web.register(name="x" * 10_000).json()["error"] == "invalid_client_metadata"
        assert web.register(name="x" * 100_000).status_code == 413

        web.http.headers["X-Forwarded-For"] = "192.0.2.1"
        for attempt in (web.register, lambda: web.hello("wrong")):
            # A count starts anew each minute, which may happen once meanwhile.
            refused = next(reply for _ in range(125) if (reply := attempt()).status_code == 429)
            assert "a minute" in refused.json()["error_description"] and int(refused.headers["retry-after"]) <= 60
        assert web.hello(token).status_code == web.refresh(signed_in).status_code == 200
        web.http.headers["X-Forwarded-For"] = "192.0.2.2"
        assert web.hello(web.sign_in()["access_token"]).status_code == web.hello(TOKEN).status_code == 200


@pytest.mark.parametrize("url", ["soul.example", "http://soul.example", "https://soul.example/soul"])
def test_an_unusable_public_address_is_a_plain_error(home, url):
    done = run(home, "serve", "--http", "0", "--public-url", url)
    assert (done.returncode, "https://soul.example.com" in done.stderr) == (2, True)


def test_consent_in_a_browser_on_a_phone_leads_back_to_the_client(home, endpoint):
    origin, redirect = f"http://127.0.0.1:{(port := free_port())}", f"{endpoint.url}/callback"
    with started("chromium") as browser, public(home, origin=origin, port=port) as web, browser.narrowed(360):
        client_id = web.register(redirect=redirect).json()["client_id"]
        browser.open(web.authorize(client_id, redirect_uri=redirect).headers["location"])
        assert browser.run("return document.documentElement.scrollWidth <= innerWidth")
        browser.driver.find_element("css selector", "[value=read]").click()
        browser.driver.find_element("id", "code").send_keys("wrong\n")
        eventually(lambda: "wrong, used or expired" in browser.driver.page_source)
        browser.driver.find_element("id", "code").send_keys(f"{web.pair()}\n")
        eventually(lambda: browser.driver.current_url.startswith(redirect))
        web.exchange(client_id, query_of(browser.driver.current_url)["code"], redirect_uri=redirect)
    assert [grant.read_only for grant in Grants(home).all()] == [True]
