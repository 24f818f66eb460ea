"""A forecast model as one ONNX file, and back.

The graph takes no input, and gives the forecasts of the fit. Its other tensors hold the history,
the parameters and the shared models, which a forecast from newer history needs.
"""

import json
from dataclasses import asdict, fields
from typing import Any, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from dbautoml.errors import InvalidArgument, InvalidModel
from dbautoml.forecasting.drivers import Driver, Kind
from dbautoml.forecasting.forecaster import Member
from dbautoml.forecasting.intervals import Intervals
from dbautoml.forecasting.methods import METHODS, Shared
from dbautoml.forecasting.model import Forecasts, Model, Plan
from dbautoml.forecasting.panel import Panel
from dbautoml.forecasting.periods import Calendar
from dbautoml.forecasting.table import Columns, Grid, Known
from dbautoml.manifest import Column
from dbautoml.scoring.blob import wire
from dbautoml.scoring.blob.reader import MANIFEST_KEY, blaming_the_blob

FORMAT_VERSION = 1
TASK = "forecast"

_T = TypeVar("_T")

_CONVENTIONS = (
    "The graph has no inputs. series is [series], and ts, forecast, low and high are "
    "[series, horizon], with ts in microseconds since 1970. Each further output is the bytes of "
    "an ONNX model that all series share."
)


def is_forecast(blob: bytes) -> bool:
    try:
        return bool(json.loads(wire.metadata(blob)[MANIFEST_KEY])["task"] == TASK)
    except (KeyError, RecursionError, TypeError, ValueError):
        return False


def _arrays(prefix: str, part: Any) -> dict[str, NDArray[Any]]:
    values = {field.name: getattr(part, field.name) for field in fields(part)}
    return {f"{prefix}.{name}": v for name, v in values.items() if isinstance(v, np.ndarray)}


def write_blob(model: Model) -> bytes:
    # Only a fit writes, and importing onnx would double a database connection's first call.
    from onnx import TensorProto, helper, numpy_helper

    from dbautoml.scoring.blob.graph import IR_VERSION, OPSETS

    arrays = {"widths": model.intervals.widths(model.plan.level), "axis": np.array([1])}
    for name in ("panel", "intervals", "forecasts"):
        arrays |= _arrays(name, getattr(model, name))
    for member in model.members:
        arrays |= _arrays(member.method, member)
    for driver in model.drivers:
        arrays |= _arrays(driver.kind, driver)
    shared = [m.method for m in model.members if isinstance(METHODS[m.method], Shared)]
    node = helper.make_node
    nodes = [
        node("Constant", [], ["series"], value_strings=list(model.panel.keys)),
        node("Identity", ["forecasts.timestamps"], ["ts"]),
        node("Identity", ["forecasts.values"], ["forecast"]),
        node("Unsqueeze", ["forecasts.spreads", "axis"], ["spreads"]),
        node("Unsqueeze", ["forecasts.floors", "axis"], ["floors"]),
        node("Mul", ["spreads", "widths"], ["half"]),
        node("Sub", ["forecast", "half"], ["below"]),
        node("Max", ["below", "floors"], ["low"]),
        node("Add", ["forecast", "half"], ["high"]),
        *(node("Identity", [f"{method}.parameters"], [method]) for method in shared),
    ]
    table, output = model.forecasts.values.shape, helper.make_tensor_value_info
    outputs = [
        output("series", TensorProto.STRING, table[:1]),
        output("ts", TensorProto.INT64, table),
        *(output(name, TensorProto.DOUBLE, table) for name in ("forecast", "low", "high")),
        *(output(method, TensorProto.UINT8, [None]) for method in shared),
    ]
    proto = helper.make_model(
        helper.make_graph(nodes, "dbautoml", [], outputs),
        opset_imports=[helper.make_opsetid("", OPSETS[""])],
        ir_version=IR_VERSION,
        producer_name="dbautoml",
    )
    proto.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in arrays.items())
    helper.set_model_props(proto, {MANIFEST_KEY: _manifest(model)})
    return bytes(proto.SerializeToString())


def _manifest(model: Model) -> str:
    manifest = {
        "format_version": FORMAT_VERSION,
        "task": TASK,
        "plan": asdict(model.plan),
        "weights": {member.method: member.weight for member in model.members},
        "volatility_lag": model.intervals.lag,
        "drivers": [driver.kind for driver in model.drivers],
        "conventions": _CONVENTIONS,
    }
    return json.dumps(manifest, ensure_ascii=False, allow_nan=False)


def _read_manifest(blob: bytes) -> dict[str, Any]:
    manifest: dict[str, Any] = json.loads(wire.metadata(blob)[MANIFEST_KEY])
    if manifest["task"] != TASK:
        message = "This model scores rows, and does not forecast series"
        raise InvalidArgument(message, "Use automl_predict, or fit with automl_fit_forecast.")
    if (version := manifest["format_version"]) > FORMAT_VERSION:
        message = (
            f"The model is in format {version}, and this dbautoml reads up to {FORMAT_VERSION}"
        )
        raise InvalidModel(message, "Upgrade dbautoml.")
    return manifest


def read_plan(blob: bytes) -> Plan:
    with blaming_the_blob():
        return _plan(_read_manifest(blob)["plan"])


def read_blob(blob: bytes) -> Model:
    with blaming_the_blob():
        manifest, contents = _read_manifest(blob), wire.Contents(blob)
        plan, keys = _plan(manifest["plan"]), contents.node("series").strings("value_strings")

        def part(kind: Any, prefix: str, /, **given: object) -> Any:
            stored = (field.name for field in fields(kind) if field.name not in given)
            return kind(**given, **{name: contents.tensor(f"{prefix}.{name}") for name in stored})

        if not {*manifest["weights"]} <= {*METHODS} or {*manifest["drivers"]} - {*get_args(Kind)}:
            raise ValueError("it names an unknown method")
        return Model(
            plan,
            part(Panel, "panel", keys=keys, horizon=plan.horizon),
            tuple(part(Member, m, method=m, weight=w) for m, w in manifest["weights"].items()),
            tuple(part(Driver, kind, kind=kind) for kind in manifest["drivers"]),
            part(Intervals, "intervals", lag=manifest["volatility_lag"]),
            part(Forecasts, "forecasts", keys=keys),
        )


def _plan(plan: dict[str, Any]) -> Plan:
    columns, grid = plan["columns"], plan["grid"]
    known = (_made(Known, k, column=_made(Column, k["column"])) for k in columns["known"])
    read = {name: _made(Column, columns[name]) for name in ("target", "time")}
    return _made(
        Plan,
        plan,
        columns=_made(Columns, columns, known=tuple(known), **read),
        grid=_made(Grid, grid, calendar=_made(Calendar, grid["calendar"])),
    )


def _made(kind: type[_T], values: dict[str, Any], **parts: object) -> _T:
    plain = {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}
    return kind(**plain | parts)
