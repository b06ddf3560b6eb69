"""The template's operator as a bare CPython loop: python loop.py INPUT OUTPUT."""

import json
import sys

visits: dict[str, int] = {}
with open(sys.argv[1], encoding="utf-8") as views, open(sys.argv[2], "w", encoding="utf-8") as out:
    for line in views:
        view = json.loads(line)
        user = view["user"]
        visits[user] = count = visits.get(user, 0) + 1
        out.write(json.dumps({"user": user, "page": view["page"], "visits": count}) + "\n")
