"""From a request to a page. A form posts to the page that it is on, and names its action in the field `do`."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib.resources import files
from urllib.parse import parse_qsl, quote, urlencode

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from soul_mcp.app import App
from soul_mcp.exceptions import InvalidArgument, NotAllowed, NotFound, SoulError
from soul_mcp.store.author import PAGE, Author, acting_as
from soul_mcp.store.text import plain_newlines, storage_errors
from soul_mcp.ui import about, agenda, changing, context, forgotten, history, learned, reading, timeline, voice
from soul_mcp.ui.rendering import environment
from soul_mcp.ui.visits import Done, Link, Page, View, Visit, project_names

# The pages of each tab. A page may answer with a link to go to instead.
_TABS: dict[str, dict[str, Callable[[Visit], Page | Link]]] = {
    "about": {"about": about.profile},
    "memory": {
        "memory": timeline.memories,
        "agenda": agenda.overview,
        "entry": reading.entry,
        "conversations": reading.conversations,
        "forgotten": forgotten.memories,
        "erase": lambda _: Page("erase.html", {"words": ""}),
        "purge": forgotten.purge_list,
    },
    "learned": {"learned": learned.overview},
    "context": {"context": context.overview, "edit": context.editor, "pins": context.pins},
    "voice": {"voice": voice.consultations, "journal": voice.journal, "molt": voice.molt},
    "history": {"history": history.changes, "version": history.version},
}
_TAB_OF = {page: tab for tab, pages in _TABS.items() for page in pages}
# These can change what the agent knows in every conversation, so their notices also say what it has lost.
_MEMORY_ACTIONS: dict[str, Callable[[Visit], Done]] = {
    "add": changing.add,
    "correct": changing.correct,
    "forget": changing.forget,
    "take-back": changing.take_back,
    "move": changing.move,
    "move-back": changing.move_back,
    "restore": forgotten.restore,
    "outside": forgotten.settle_outside_edit,
    "always": about.set_always,
    "date": agenda.set_date,
    "undo-facts": learned.undo_facts,
    "keep-one": learned.keep_one,
}
_ACTIONS: dict[str, Callable[[Visit], Done | Page | Link]] = {
    **{name: partial(about.naming_losses, action) for name, action in _MEMORY_ACTIONS.items()},
    "done": agenda.done,
    "dismiss": about.dismiss,
    "pause": reading.pause,
    "keep-all": learned.keep_all,
    "find-copies": forgotten.erase_list,
    "erase": forgotten.carry_out,
    "save": context.save,
    "discard": context.discard,
    "pin": context.pin,
    "unpin": context.pin,
    "revert": history.revert,
}
_STATUS = {
    "INVALID_ARGUMENT": 400,
    "NOT_ALLOWED": 403,
    "NOT_FOUND": 404,
    "CONFLICT": 409,
    "TOO_LARGE": 413,
    "BUSY": 503,
}
# The types are not guessed from the names, because the Windows registry may call a script plain text.
_STATIC = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}
# A list of what is to be erased has a box on each row.
_FORM_FIELDS = 100_000
_AUTHOR = Author(PAGE, "The person did this themselves, in soul-mcp ui.")


def build(app: App, root: str, on_arrival: Callable[[], None]) -> Starlette:
    """`root` is the path that every address starts with. `on_arrival` is called when the link itself is opened."""
    site = _Site(app, root)

    def first_page(_: Request) -> Response:
        on_arrival()
        return RedirectResponse(site.address(View.at_start(app).name, "about"), 303)

    async def visit(request: Request) -> Response:
        body = await request.body() if request.method == "POST" else None
        path = request.path_params
        return await run_in_threadpool(site.answer, path["view"], path["page"], dict(request.query_params), body)

    def static(name: str, _: Request) -> Response:
        return Response((files(__package__) / "static" / name).read_bytes(), media_type=_STATIC[name])

    return Starlette(
        routes=[
            Route(f"{root}/", first_page),
            *(Route(f"{root}/{name}", partial(static, name)) for name in _STATIC),
            Route(root + "/{view}/{page}", visit, methods=["GET", "POST"]),
        ]
    )


class _Site:
    def __init__(self, app: App, root: str) -> None:
        self._app, self._root = app, root
        self._templates = environment()
        # A form is answered with a redirect, whose address holds the key of its notice. That is shown only once,
        # so going back to the address offers no old Undo.
        self._notices: dict[str, Done] = {}
        self._drafts: dict[str, str] = {}

    def answer(self, view_name: str, page: str, query: dict[str, str], body: bytes | None) -> Response:
        notice = self._notices.pop(query.pop("notice", ""), None)
        visit = Visit(View.at_start(self._app), page, query, ImmutableMultiDict(), self._drafts)
        try:
            visit = replace(visit, form=_read_form(body or b""))
            visit = replace(visit, view=View.named(self._app, view_name))
            if page not in _TAB_OF:
                raise NotFound("There is no such page. Choose one from the tabs above.")
            with storage_errors("use", visit.services.home.root):
                reply = _TABS[_TAB_OF[page]][page](visit) if body is None else _act(visit)
        except SoulError as error:
            reply = Page("error.html", {"error": error, "form": visit.form}, _STATUS.get(error.code, 500))
        if isinstance(reply, Done):
            target, key = reply.then or Link(page, query), secrets.token_urlsafe(6)
            self._notices[key] = reply
            reply = Link(target.page, {**target.query, "notice": key})
        if isinstance(reply, Link):
            return RedirectResponse(self.address(view_name, reply.page, **reply.query), 303)
        return self._render(visit, reply, notice if body is None else None)

    def _render(self, visit: Visit, reply: Page, notice: Done | None) -> Response:
        url = partial(self.address, visit.view.name)
        html = self._templates.get_template(reply.template).render(
            reply.values,
            root=self._root,
            view=visit.view,
            home=visit.services.home,
            projects=project_names(self._app),
            current_page=visit.page,
            tab=_TAB_OF.get(visit.page, "memory"),
            query=visit.query,
            notice=notice,
            writable=not self._app.config.read_only,
            address=self.address,
            url=url,
            where=partial(about.where, visit.view),
            here=lambda **changes: url(visit.page, **{**visit.query, **changes}),
        )
        return Response(html.encode(errors="replace"), reply.status, media_type="text/html")

    def address(self, view_name: str, page: str, /, **query: object) -> str:
        path = f"{self._root}/{quote(view_name, safe='')}/{quote(page, safe='')}"
        given: Mapping[str, object] = {name: value for name, value in query.items() if value not in (None, "")}
        return f"{path}?{urlencode(given, errors='replace')}" if given else path


def _read_form(body: bytes) -> ImmutableMultiDict[str, str]:
    try:
        fields = parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=_FORM_FIELDS)
    except ValueError:
        raise InvalidArgument("The form cannot be read. Reload the page and send it again.") from None
    # A browser sends each line end as CRLF, whatever the text had.
    return ImmutableMultiDict([(name, plain_newlines(value)) for name, value in fields])


def _act(visit: Visit) -> Done | Page | Link:
    action = _ACTIONS.get(visit.form.get("do", ""))
    if action is None:
        raise InvalidArgument("The form does not say what to do. Reload the page and send it again.")
    if visit.services.app.config.read_only:
        raise NotAllowed("This page is read-only. To change things, start soul-mcp ui without --read-only.")
    with acting_as(_AUTHOR):
        return action(visit)
