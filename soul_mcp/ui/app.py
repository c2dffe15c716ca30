"""From a request to a page. A form posts to the page that it is on, and names its action in the field `do`."""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files
from typing import NamedTuple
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
from soul_mcp.ui import about, changing, context, editor, erasing, history, learned, pins, reading, timeline, voice
from soul_mcp.ui.rendering import environment
from soul_mcp.ui.views import View, project_names
from soul_mcp.ui.visits import Done, Link, Page, Visit


class _Shown(NamedTuple):
    """`tab` is the page whose tab is highlighted. `show` may answer with a link to go to instead."""

    tab: str
    show: Callable[[Visit], Page | Link]


_PAGES = {
    "about": _Shown("about", about.profile),
    "memory": _Shown("memory", timeline.memories),
    "entry": _Shown("memory", reading.entry),
    "conversations": _Shown("memory", reading.conversations),
    "forgotten": _Shown("memory", history.forgotten),
    "erase": _Shown("memory", erasing.form),
    "learned": _Shown("learned", learned.overview),
    "context": _Shown("context", context.overview),
    "edit": _Shown("context", editor.show),
    "pins": _Shown("context", pins.choices),
    "voice": _Shown("voice", voice.consultations),
    "journal": _Shown("voice", voice.journal),
    "molt": _Shown("voice", voice.molt),
    "history": _Shown("history", history.changes),
    "version": _Shown("history", history.version),
}
_ACTIONS: dict[str, Callable[[Visit], Done | Page]] = {
    "add": changing.add,
    "correct": changing.correct,
    "forget": changing.forget,
    "take-back": changing.take_back,
    "restore": changing.restore,
    "move": changing.move,
    "move-back": changing.move_back,
    "always": about.set_always,
    "undo-fact": learned.undo_fact,
    "undo-batch": learned.undo_batch,
    "keep-one": learned.keep_one,
    "keep-all": learned.keep_all,
    "find-copies": erasing.preview,
    "erase": erasing.erase,
    "save": editor.save,
    "pin": pins.pin,
    "unpin": pins.unpin,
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
_FORM_FIELDS = 1_000
_KEPT_NOTICES = 100
_AUTHOR = Author(PAGE, "The person did this themselves, in soul-mcp ui.")


def build(app: App, root: str) -> Starlette:
    """`root` is the path that every address starts with."""
    site = _Site(app, root)

    async def visit(request: Request) -> Response:
        body = await request.body() if request.method == "POST" else None
        path = request.path_params
        return await run_in_threadpool(site.answer, path["view"], path["page"], dict(request.query_params), body)

    def static(name: str, _: Request) -> Response:
        return Response((files(__package__) / "static" / name).read_bytes(), media_type=_STATIC[name])

    return Starlette(
        routes=[
            Route(f"{root}/", site.first_page),
            *(Route(f"{root}/{name}", partial(static, name)) for name in _STATIC),
            Route(root + "/{view}/{page}", visit, methods=["GET", "POST"]),
        ]
    )


class _Site:
    def __init__(self, app: App, root: str) -> None:
        self._app, self._root = app, root
        self._templates = environment()
        # A form is answered with a redirect, whose address holds the key of its notice.
        self._notices: OrderedDict[str, Done] = OrderedDict()
        self._notices_lock = threading.Lock()

    def first_page(self, _: Request) -> Response:
        view = View.at_start(self._app)
        return RedirectResponse(self._address(view.name, "about" if about.has_content(view) else "memory"), 303)

    def answer(self, view_name: str, page: str, query: dict[str, str], body: bytes | None) -> Response:
        notice = self._notices.get(query.pop("notice", ""))
        visit = Visit(View.at_start(self._app), page, query, ImmutableMultiDict())
        try:
            visit = Visit(visit.view, page, query, _read_form(body or b""))
            visit = Visit(View.named(self._app, view_name), page, query, visit.form)
            if page not in _PAGES:
                raise NotFound("There is no such page. Choose one from the tabs above.")
            with storage_errors("use", visit.services.home.root):
                reply = _PAGES[page].show(visit) if body is None else _act(visit)
        except SoulError as error:
            reply = Page("error.html", {"error": error, "form": visit.form}, _STATUS.get(error.code, 500))
        if isinstance(reply, Done):
            target = reply.then or Link(page, query)
            reply = Link(target.page, {**target.query, "notice": self._keep_notice(reply)})
        if isinstance(reply, Link):
            return RedirectResponse(self._address(view_name, reply.page, **reply.query), 303)
        return self._render(visit, reply, notice if body is None else None)

    def _keep_notice(self, done: Done) -> str:
        key = secrets.token_urlsafe(6)
        with self._notices_lock:
            self._notices[key] = done
            if len(self._notices) > _KEPT_NOTICES:
                self._notices.popitem(last=False)
        return key

    def _render(self, visit: Visit, reply: Page, notice: Done | None) -> Response:
        url = partial(self._address, visit.view.name)
        html = self._templates.get_template(reply.template).render(
            reply.values,
            root=self._root,
            view=visit.view,
            home=visit.services.home,
            projects=project_names(self._app),
            current_page=visit.page,
            tab=_PAGES[visit.page].tab if visit.page in _PAGES else "memory",
            query=visit.query,
            notice=notice,
            writable=not self._app.config.read_only,
            address=self._address,
            url=url,
            here=lambda **changes: url(visit.page, **{**visit.query, **changes}),
        )
        return Response(html.encode(errors="replace"), reply.status, media_type="text/html")

    def _address(self, view_name: str, page: str, /, **query: object) -> str:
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


def _act(visit: Visit) -> Done | Page:
    action = _ACTIONS.get(visit.form.get("do", ""))
    if action is None:
        raise InvalidArgument("The form does not say what to do. Reload the page and send it again.")
    if visit.services.app.config.read_only:
        raise NotAllowed("This page is read-only. To change things, start soul-mcp ui without --read-only.")
    with acting_as(_AUTHOR):
        return action(visit)
