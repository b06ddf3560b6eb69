"""What must come out in Wasm as it does natively."""

import csv
import glob
import importlib.metadata
import importlib.resources
import os
import pkgutil
import zoneinfo
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from pathlib import Path

import pytz
from dateutil import tz

HERE = Path(__file__).parent


def zones() -> list[list[datetime]]:
    def local(zone: tzinfo | None, month: int) -> datetime:
        return datetime(2025, month, 1, 9, tzinfo=UTC).astimezone(zone)

    libraries = (zoneinfo.ZoneInfo, tz.gettz, pytz.timezone)
    # Asunción's rules are newer than the database inside dateutil.
    cases = (("America/New_York", 1), ("America/New_York", 7), ("America/Asuncion", 7))
    return [[local(find(name), month) for find in libraries] for name, month in cases]


def zones_that_differ() -> list[str]:
    def offsets(name: str) -> set[object]:
        found = (zoneinfo.ZoneInfo(name), tz.gettz(name), pytz.timezone(name))
        return {datetime(2025, 7, 1, tzinfo=UTC).astimezone(zone).utcoffset() for zone in found}

    assert zoneinfo.available_timezones() >= set(pytz.all_timezones)
    return [name for name in pytz.all_timezones if len(offsets(name)) > 1]


def files() -> list[object]:
    with open("tables/cities.csv", newline="") as table:
        cities = list(csv.reader(table))
    rates = importlib.resources.files("shop") / "rates"
    with importlib.resources.as_file(rates / "eur.txt") as path:
        by_path = path.read_text()
    return [
        cities,
        (HERE / "tables" / ".." / "tables" / "cities.csv").resolve(strict=True).stat().st_size,
        [(file.name, file.read_text()) for file in rates.iterdir()],
        by_path,
        (pkgutil.get_data("shop", "rates/eur.txt") or b"").decode(),
        [module.name for module in pkgutil.iter_modules([str(HERE / "shop")])],
        glob.glob("**/*.csv", recursive=True),
        pytz.country_names["nz"],
        importlib.metadata.version("python-dateutil"),
    ]


def modules() -> list[object]:
    import pydantic
    from shop.tax import RATE

    class Order(pydantic.BaseModel):
        count: int

    day = datetime.strptime("1 March 2024", "%d %B %Y").date()
    return [day, "é€".encode("cp1252").hex(), "日".encode("shift_jis").hex(), RATE, Order(count="3").count]


def decimals() -> list[Decimal]:
    return [Decimal("19.90") * 3, Decimal(1) / 3]


def listing() -> list[str]:
    return sorted(os.path.join(folder, name) for folder, _, names in os.walk(".") for name in names)


def allowed() -> str:
    return Path("models/weights.txt").read_text()


def outside() -> str:
    return Path("input.jsonl").read_text()


def write() -> int:
    return (HERE / "tables/cities.csv").write_text("")
