"""From a request to a page. A form posts to the page that it is on, and names its action in `do`."""

from collections.abc import Callable
from functools import partial
from importlib.resources import files
from urllib.parse import parse_qsl, quote, urlencode

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from soul_mcp.exceptions import InvalidArgument, NotFound, SoulError
from soul_mcp.store.author import PAGE, Author, acting_as
from soul_mcp.store.text import plain_newlines, storage_errors
from soul_mcp.ui import context, history, memory, voice
from soul_mcp.ui.places import Place, Places
from soul_mcp.ui.rendering import environment
from soul_mcp.ui.replies import Done, Fields, Page

# Each page, with the tab that it belongs to.
_PAGES: dict[str, tuple[str, Callable[[Place, Fields], Page]]] = {
    "memory": ("memory", memory.timeline),
    "entry": ("memory", memory.entry),
    "forgotten": ("memory", history.forgotten),
    "context": ("context", context.overview),
    "edit": ("context", context.editor),
    "voice": ("voice", voice.consultations),
    "journal": ("voice", voice.journal),
    "molt": ("voice", voice.molt),
    "history": ("history", history.changes),
    "version": ("history", history.version),
}
_ACTIONS: dict[str, Callable[[Place, Fields], Done | Page]] = {
    "add": memory.add,
    "correct": memory.correct,
    "forget": memory.forget,
    "restore": memory.restore,
    "save": context.save,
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
# Not guessed from the name: on Windows, the registry may call a script plain text.
_STATIC = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}
_NOTICE = ("did", "it", "masked")


def build(places: Places, root: str) -> Starlette:
    templates = environment()

    def address(project: str, page: str, /, **query: object) -> str:
        given = urlencode({key: value for key, value in query.items() if value})
        return f"{root}/{quote(project, safe='')}/{page}{given and '?'}{given}"

    def answer(project: str, page: str, query: Fields, body: bytes | None) -> Response:
        place, tab = places.first, ""
        kept = {key: value for key, value in query.items() if key not in _NOTICE}
        form: Fields = {}
        try:
            form = _form(body or b"")
            place = places.get(project)
            if page not in _PAGES:
                raise NotFound("There is no such page. Choose one from the tabs above.")
            tab, show = _PAGES[page]
            with storage_errors("use", place.home.root):
                reply = show(place, query) if body is None else _act(place, form)
        except SoulError as error:
            reply = Page("error.html", {"message": str(error), "form": form}, _STATUS.get(error.code, 500))
        if isinstance(reply, Done):
            notice = {key: getattr(reply, key) for key in _NOTICE}
            target = {**(reply.query if reply.page else kept), **notice}
            return RedirectResponse(address(project, reply.page or page, **target), 303)
        html = templates.get_template(reply.template).render(
            reply.values,
            root=root,
            place=place,
            projects=places.names(),
            tab=tab,
            query=query,
            writable=not place.home.writer.read_only,
            address=address,
            url=partial(address, place.name),
            here=lambda **changes: address(place.name, page, **kept | changes),
        )
        return Response(html.encode(errors="replace"), reply.status, media_type="text/html")

    async def visit(request: Request) -> Response:
        body = await request.body() if request.method == "POST" else None
        path = request.path_params
        return await run_in_threadpool(answer, path["project"], path["page"], dict(request.query_params), body)

    def static(name: str, _: Request) -> Response:
        return Response((files(__package__) / "static" / name).read_bytes(), media_type=_STATIC[name])

    return Starlette(
        routes=[
            Route(f"{root}/", RedirectResponse(address(places.first.name, "memory"), 303)),
            *(Route(f"{root}/{name}", partial(static, name)) for name in _STATIC),
            Route(root + "/{project}/{page}", visit, methods=["GET", "POST"]),
        ]
    )


def _form(body: bytes) -> Fields:
    """A browser sends each line end as CRLF, whatever the text had."""
    try:
        fields = parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=20)
    except ValueError:
        raise InvalidArgument("The form cannot be read. Reload the page and send it again.") from None
    return {name: plain_newlines(value) for name, value in fields}


def _act(place: Place, form: Fields) -> Done | Page:
    if form.get("do") not in _ACTIONS:
        raise InvalidArgument("The form names no action. Reload the page and send it again.")
    place.home.writer.require_writable()
    with acting_as(Author(PAGE, "The person did this themselves, in soul-mcp ui.")):
        return _ACTIONS[form["do"]](place, form)
