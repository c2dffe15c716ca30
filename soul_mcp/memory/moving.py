"""Moving entries between projects. Their ids stay."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from soul_mcp.exceptions import NotAllowed, NotFound
from soul_mcp.memory.lineage import Lineage
from soul_mcp.memory.place import Place, hits_of
from soul_mcp.memory.requests import id_list
from soul_mcp.search import Hit
from soul_mcp.store import blocks, layout
from soul_mcp.store.entries import encoded
from soul_mcp.store.entry_files import Located
from soul_mcp.store.state import Document
from soul_mcp.store.writer import require_utf8

# So many of the latest moves can be undone.
_UNDOABLE_MOVES = 20


@dataclass(frozen=True)
class _Move:
    """In the file `to`, the entry goes after the block `after`, or else last."""

    copy: Located
    to: str
    after: str | None = None


@dataclass(frozen=True)
class _Plan:
    named: list[Located]
    moves: list[_Move]

    @property
    def paths(self) -> set[str]:
        return {path for move in self.moves for path in (move.copy.path, move.to)}


class Moving:
    def __init__(self, place: Place) -> None:
        self._place, self._writer = place, place.writer
        self._log = Document(place.writer, place.writer.root / ".state" / "moves.json")

    def move(self, ids: str | Sequence[str], project: str) -> list[Hit]:
        """Move entries to a project, or to the shared files for "", in one step.

        Their earlier versions go along, and so do the other turns of a turn's conversation.
        """
        wanted, home = id_list("id", ids), self._place.home
        project = home.project_called(project) if project and home else ""

        def make_plan(paths: list[str]) -> _Plan:
            named = self._place.located(wanted, paths, "id")
            whole = [*named, *self._turns_beside(named, paths)]
            lineage = Lineage(self._writer.entry_files, paths, whole)
            # An older version that stayed behind would count again there.
            moving = lineage.with_older(whole, lambda newer, older: newer.project == older.project)
            copies = [copy for key in moving for copy in lineage.copies[key] if not layout.is_conflict_copy(copy.path)]
            return _Plan(named, [_Move(copy, _path_in(project, copy)) for copy in copies if copy.project != project])

        hits, way_back = self._carry_out(make_plan)
        if way_back:
            self._log.write({"moves": [*self._undoable(), way_back][-_UNDOABLE_MOVES:]})
        return hits

    def _turns_beside(self, named: list[Located], paths: list[str]) -> Iterator[Located]:
        for project, key in {(copy.project, copy.entry.conversation) for copy in named if copy.entry.conversation}:
            for path in (path for path in paths if layout.split_project(path)[0] == project):
                turns = blocks.holding(self._writer.entry_files.read(path), f" conversation={encoded(key)}".encode())
                yield from (Located(path, turn) for turn in turns if turn.conversation == key)

    def undo_move(self, ids: str | Sequence[str]) -> list[Hit]:
        """Undo the latest move in which the first of these entries took part."""
        first, undoable = id_list("id", ids)[0], self._undoable()
        way_back = next((move for move in reversed(undoable) if first in move), None)
        if not way_back:
            raise NotFound("That move can no longer be undone. Move the memories back instead.")

        def make_plan(paths: list[str]) -> _Plan:
            copies = {copy.entry.id: copy for copy in self._writer.entry_files.find(way_back.keys(), paths)}
            moves = [_Move(copies[key], *way_back[key]) for key in reversed(way_back) if key in copies]
            # The paths are from a file in the home, which anyone may have edited.
            moves = [move for move in moves if move.to != move.copy.path and self._writer.entry_files.is_own(move.to)]
            return _Plan([move.copy for move in reversed(moves)], moves)

        hits, _ = self._carry_out(make_plan)
        self._log.write({"moves": [move for move in undoable if move is not way_back]})
        return hits

    def _carry_out(self, make_plan: Callable[[list[str]], _Plan]) -> tuple[list[Hit], dict[str, list[str]]]:
        """Gives the named entries as they are now, and for each moved entry its old path and the block it followed."""
        writer, way_back = self._writer, {}
        with self._place.locked_for(make_plan) as plan:
            for path in plan.paths:
                self._place.require_public(path)
            is_under_git = layout.is_under_git(writer.root)
            old = {path: writer.entry_files.read(path) for path in plan.paths}
            new = dict(old)
            # Entries keep their order in the new file.
            in_order = sorted(plan.moves, key=lambda move: _position(move, old[move.copy.path]))
            for move in in_order:
                source, entry_id = move.copy.path, move.copy.entry.id
                require_utf8(writer.root / move.to, new[move.to])
                new[source], lines, after = blocks.take(new[source], entry_id, is_under_git)
                anchors = [] if move.after is None or not new[move.to] else [move.after]
                new[move.to] = blocks.put(new[move.to], entry_id, lines.strip(b"\r\n"), anchors)
                way_back[entry_id] = [source, after]
            if plan.moves:
                writer.change_all({path: partial(writer.carried_over, old[path], new[path]) for path in plan.paths})
                self._place.log("memory move")
        moved_to = {move.copy.entry.id: move.to for move in plan.moves}
        return hits_of(Located(moved_to.get(entry.id, path), entry) for path, entry in plan.named), way_back

    def _undoable(self) -> list[dict[str, list[str]]]:
        moves = self._log.read_or_empty().get("moves")
        return [move for move in moves if isinstance(move, dict)] if isinstance(moves, list) else []


def _position(move: _Move, data: bytes) -> int:
    return data.find(f"<!-- id={move.copy.entry.id}".encode()) if move.after is None else 0


def _path_in(project: str, copy: Located) -> str:
    """The file in `project` that the entry moves to: MEMORY.md, or an import or conversation of the same name."""
    if layout.is_expiring(copy.path):
        raise NotAllowed("A conversation that is kept for only 30 days cannot move. Store what it says as a memory.")
    keeps_name = layout.is_import(copy.path) or layout.is_kept(copy.path)
    return layout.in_project(project, layout.split_project(copy.path)[1]) if keeps_name else layout.memory_path(project)
