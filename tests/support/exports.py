"""Small exports in each format."""

import json

from hypothesis import strategies as st

MARCH = 1709640000  # 2024-03-05 12:00 UTC


def node(parent, role, *parts, at=MARCH, kind="text", **more):
    content = {"content_type": kind, "parts": list(parts)}
    return {"parent": parent, "message": {"author": {"role": role}, "create_time": at, "content": content, **more}}


def chatgpt_chat(name, *texts, **more):
    nodes = {"0": {"parent": None, "message": None}}
    for number, text in enumerate(texts):
        nodes[str(number + 1)] = node(str(number), ("user", "assistant")[number % 2], text, at=MARCH + 60 * number)
    return {"id": name, "title": name, "create_time": MARCH, "current_node": str(len(texts)), "mapping": nodes, **more}


def code_row(uuid, kind, content, **more):
    message = {"role": kind, "content": content}
    return {
        "type": kind,
        "uuid": uuid,
        "sessionId": "s",
        "timestamp": "2025-06-01T12:30:00.000Z",
        "message": message,
        **more,
    }


def lines(*rows):
    return "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)


CHATGPT = [
    {
        "id": "trip",
        "title": "Trip to Đà Nẵng",
        "create_time": MARCH,
        "current_node": "f",
        "mapping": {
            "f": node("e", "assistant", "Go in April.\ue200cite\ue202turn0search1\ue201", at=None),
            "root": {"parent": None, "message": None},
            "a": node("root", "user", "Custom instructions", metadata={"is_visually_hidden_from_conversation": True}),
            "b": node("a", "user", {"asset_pointer": "file-1"}, "When is Đà Nẵng dry?", kind="multimodal_text"),
            "old": node("b", "assistant", "A regenerated answer."),
            "c": node("b", "assistant", "Let me think.", kind="thoughts"),
            "d": node("c", "assistant", "search(weather)", recipient="web"),
            "e": node("d", "tool", "Search results."),
        },
    },
    chatgpt_chat("private", "Keep this out.", is_do_not_remember=True),
    {"title": None, "create_time": None, "current_node": None, "mapping": None},
]
CLAUDE = [
    {
        "uuid": "c1",
        "name": "Bread",
        "created_at": "2024-07-01T12:00:00.000000Z",
        "chat_messages": [
            {"sender": "human", "text": "My starter is rye.", "content": None, "created_at": "2024-07-02T12:00:00Z"},
            {
                "sender": "assistant",
                "text": "Pondering. Feed it daily.",
                "attachments": [{"file_name": "schedule.txt", "extracted_content": "Every morning."}],
                "content": [{"type": "thinking", "thinking": "Pondering."}, {"type": "text", "text": "Feed it daily."}],
            },
            {"sender": "assistant", "text": "Pondering.", "content": [{"type": "thinking", "thinking": "Pondering."}]},
        ],
    },
    {"uuid": "c2", "name": "", "chat_messages": []},
]
CLAUDE_CODE = [
    {"type": "summary", "summary": "A title", "leafUuid": "9"},
    code_row("1", "user", "<system-reminder>Injected.</system-reminder>\nDeploy with make ship.", cwd="C:\\work\\api"),
    code_row("2", "assistant", [{"type": "text", "text": "Noted."}, {"type": "tool_use", "name": "Bash"}]),
    code_row("3", "user", [{"type": "tool_result", "content": "output"}]),
    code_row("4", "user", "Meta.", isMeta=True),
    code_row("5", "user", "Side.", isSidechain=True),
    code_row("6", "user", "Summary.", isCompactSummary=True),
    code_row("7", "user", "<command-name>/clear</command-name>"),
]
GRAPH = [
    {"type": "entity", "name": "Orion", "entityType": "project", "observations": ["Uses Postgres", "Ships in May"]},
    {"type": "entity", "name": "orion", "entityType": "cat", "observations": [], "extra": 1},
    {"type": "entity", "name": "Orion", "entityType": "project", "observations": ["Uses Postgres"]},
    {"type": "relation", "from": "Orion", "to": "Nowhere", "relationType": "depends_on"},
]

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


def damaged(data, value):
    """`value` with one part, at any depth, replaced by arbitrary JSON."""
    if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 5)) == 0:
        return data.draw(JSON)
    copy = value.copy()
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = damaged(data, value[key])
    return copy
