"""The other side of the tests: writes and reads GTT23's layout through libhdf5.

  peer.py write DIR < traces.jsonl   a file in DIR for each way of storing the traces
  peer.py read FILE                  checks the indexes, and prints the traces as JSON lines
  peer.py check FILE...              checks the indexes that were added to files of DIR, and that the rest is intact
"""
import ctypes
import json
import sys
from typing import Any

import h5py
import numpy as np

Trace = dict[str, Any]
DIRECTION = h5py.enum_dtype({"CLIENT_TO_SERVER": 1, "SERVER_TO_CLIENT": -1, "PADDING": 0}, basetype="i1")
CELL = [("time", "<f8"), ("direction", DIRECTION), ("cell_cmd", "u1"), ("relay_cmd", "u1")]
PLAIN = [("uuid", "S32"), ("domain", "S44"), ("shortest_private_suffix", "S44"),
         ("day", "u1"), ("port", "<u2"), ("len", "<u2")]
AUGMENTED = [("uuid", "S32"), ("uuid_gtt23", "S32"), ("aug_index", "<u2"), ("len", "<u2")]


def table(traces: list[Trace], head: list[Any], room: int = 5000, packed: bool = False) -> np.ndarray:
    cell = np.dtype(CELL[::-1] if packed else CELL, align=not packed)
    members = head + [("cells", cell, (room,))]
    rows = np.zeros(len(traces), np.dtype(members[::-1] if packed else members, align=not packed))
    for i, t in enumerate(traces):
        cells = np.array(t["cells"][:room]).reshape(-1, 4)
        values = {"uuid": t["id"], "domain": t["label"], "shortest_private_suffix": t["label"] * (i % 2), "day": t["day"],
                  "port": t["port"], "len": len(cells), "uuid_gtt23": t["label"], "aug_index": i}
        for name, _ in head:
            rows[name][i] = values[name]
        for column, (name, _) in enumerate(CELL):
            rows["cells"][name][i, :len(cells)] = cells[:, column]
    return rows


def blosc(level: int, shuffle: int = 0, codec: int = 5) -> dict[str, Any]:
    return {"compression": 32001, "compression_opts": (0, 0, 0, 0, level, shuffle, codec), "allow_unknown_filter": True}


def save_split(path: str, rows: np.ndarray, level: int) -> None:
    """Stores one chunk with a stream for each byte of a cell or, at level 0, copied. Debian's filter does neither."""
    library, out = ctypes.CDLL("libblosc.so.1"), ctypes.create_string_buffer(rows.nbytes + 16)
    always, forward_compatible, unsplit, copied, size = 1, 4, 16, 2, ctypes.c_size_t
    library.blosc_set_splitmode(always)
    n = library.blosc_compress_ctx(level, 1, size(16), size(rows.nbytes), rows.tobytes(), out, size(len(out)), b"zstd", size(0), 1)
    library.blosc_set_splitmode(forward_compatible)
    assert out.raw[2] & (unsplit | copied) == (0 if level else copied)
    with h5py.File(path, "w") as f:
        f.create_dataset("circuits", rows.shape, rows.dtype, chunks=rows.shape, **blosc(1)).id.write_direct_chunk((0,), out.raw[:n])


def write(folder: str, traces: list[Trace]) -> None:
    def save(name: str, rows: np.ndarray, file: dict[str, Any] | None = None, **options: Any) -> None:
        with h5py.File(f"{folder}/{name}.h5", "w", **(file or {})) as f:
            f.attrs["note"] = name
            for i in range(3000 if "packed-root" in name else 30 if "crowded" in name else 1):
                f.create_group(f"before{i}")
            f["alias"] = h5py.SoftLink("/circuits")
            if "named" in name:
                f["row"] = rows.dtype
                options["dtype"] = f["row"]
            data = f.create_dataset(options.pop("path", "circuits"), **{"shape": rows.shape, "dtype": rows.dtype, **options})
            if "external" in options:
                return
            space = data.id.get_space()
            space.select_hyperslab((0,) * rows.ndim, rows.shape)
            # With the file's own type, libhdf5 skips its slow conversion of each enum.
            data.id.write(h5py.h5s.create_simple(rows.shape), space, rows, None if rows.dtype.hasobject else data.id.get_type())

    rows, latest = table(traces, PLAIN), {"libver": "latest"}
    save("same-contiguous", rows)
    save("same-chunked", rows, chunks=(20,))
    save("same-blosc", rows, chunks=(25,), **blosc(1))
    save("same-blosc-large-blocks", rows, chunks=(25,), **blosc(6))
    save("same-blosc-skipped", rows, chunks=(7,), **blosc(0))
    save_split(f"{folder}/same-blosc-split.h5", rows, 1)
    save_split(f"{folder}/same-blosc-copied.h5", rows, 0)
    save("same-blosc-shuffle", rows, chunks=(7,), **blosc(1, 1))
    save("same-blosc-after-shuffle", rows, chunks=(7,), shuffle=True, **blosc(1))
    save("same-gzip", rows, compression="gzip", compression_opts=1)
    save("same-gzip-shuffle-fletcher", rows, chunks=(7,), compression="gzip", compression_opts=1, shuffle=True, fletcher32=True)
    save("same-lzf", rows, compression="lzf")
    save("same-lzf-shuffle-fletcher", rows, latest, chunks=(7,), compression="lzf", shuffle=True, fletcher32=True)
    save("same-blosc-lz4", rows, chunks=(7,), **blosc(5, 1, 1))
    save("same-crowded-latest", rows, latest)
    save("same-crowded-ordered", rows, {"track_order": True})
    save("same-packed-root", rows, latest)
    save("same-packed-reversed", table(traces, PLAIN, packed=True), chunks=(7,), **blosc(1))
    save("same-named-type-crowded-userblock", rows, {"userblock_size": 1024}, chunks=(7,), **blosc(1))
    save("same-latest-contiguous-named", rows, latest)
    save("same-latest-single-chunk", rows, latest, chunks=rows.shape, **blosc(1))
    save("same-latest-fixed", rows, {"track_order": True, **latest}, chunks=(7,), **blosc(1))
    save("same-latest-growing", rows, latest, chunks=(1,), maxshape=(None,), **blosc(1))
    save("unwritten", rows, shape=(len(rows) + 100,), chunks=(25,), **blosc(1))
    save("augmented", table(traces, AUGMENTED), chunks=(25,), **blosc(1))

    def save_indexed(name: str, lengths: np.ndarray, numbers: np.ndarray, contiguous: bool = False, kind: str = "<u2",
                     **options: Any) -> None:
        save(name, rows, **({} if contiguous else {"chunks": (7,), **blosc(1)}))
        index = np.zeros(len(set(lengths)), [("value", kind), ("indexarr", h5py.vlen_dtype(np.dtype("<u4")))])
        for i, length in enumerate(sorted(set(lengths))):
            index[i] = (length, numbers[lengths == length].astype("<u4"))
        with h5py.File(f"{folder}/{name}.h5", "r+") as f:
            f.create_dataset("index/len", data=index, **options)

    lengths, numbers = rows["len"], np.arange(len(rows))
    save_indexed("index-complete", lengths, numbers)
    save_indexed("index-gzip", lengths, numbers, kind="<u8", compression="gzip")
    save_indexed("index-contiguous-rows", lengths, numbers, contiguous=True)
    save_indexed("index-partial", lengths[:-1], numbers[:-1])
    save_indexed("index-repeated", lengths, np.where(numbers == 3, 1, numbers))
    save_indexed("index-past-end", lengths, np.where(numbers == 3, len(rows), numbers))
    save_indexed("index-reversed", lengths[::-1], numbers)
    save_indexed("index-other-type", lengths, numbers, kind="<f8")
    save_indexed("index-one-stale", np.where(numbers == 1, 999, lengths), numbers)

    small = table(traces, PLAIN, room=4)
    many = np.tile(small, 70)
    save("many-tree", many, chunks=(1,))
    save("many-blosc-shuffle", many, chunks=(999,), **blosc(1, 1))
    save("many-latest-paged", many, latest, chunks=(1,), fletcher32=True)
    save("many-latest-growing", many, latest, chunks=(1,), maxshape=(None,))
    compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    compact.set_layout(h5py.h5d.COMPACT)
    save("compact", small, dcpl=compact)
    save("seed-crowded-lzf", small[:4], latest, chunks=(2,), compression="lzf")
    save("seed-blosc", small[:4], chunks=(2,), **blosc(1, 1))
    save("seed-latest", small[:9], latest, chunks=(1,), maxshape=(None,), compression="gzip", shuffle=True, fletcher32=True)

    def spoil(name: str, changes: dict[tuple[str, int], float], length: int = 4) -> None:
        row = small[:1].copy()
        row["cells"]["time"], row["cells"]["direction"], row["len"] = [1, 2, 3, 4], 1, length
        for (member, i), value in changes.items():
            row["cells"][member][0, i] = value
        row["domain"] = b"caf\xe9"
        save(name, row)

    spoil("mended", {("direction", 1): 0, ("time", 0): -1, ("time", 3): 2.5})
    spoil("bad-direction", {("direction", 1): 2})
    spoil("bad-time", {("time", 1): np.nan})
    spoil("bad-len", {}, 5)
    save("bad-blosclz", rows[1:2], **blosc(9, 0, 0))
    save("bad-bitshuffle", rows[:1], **blosc(1, 2))
    save("bad-path", small, path="other")
    save("bad-shape", small[:4].reshape(2, 2))
    save("bad-numbers", np.arange(4))
    save("bad-endian", table(traces, [("len", ">u2")], room=4))
    save("bad-text", table(traces, [("uuid", h5py.string_dtype()), ("len", "<u2")], room=4))
    save("bad-external", small, external=[(f"{folder}/outside", 0, small.nbytes)])


def check_indexes(indexes: h5py.Group, heads: list[dict[str, Any]]) -> None:
    assert set(indexes) >= {name for name in ("uuid", "day", "port", "len", "uuid_gtt23", "aug_index") if not heads or name in heads[0]}
    for name, index in indexes.items():
        values = [head["shortest_private_suffix"] or head["domain"] if name == "label" else head[name] for head in heads]
        expected = sorted((value, i) for i, value in enumerate(values))
        assert [(value, i) for value, rows in index[:] for i in np.atleast_1d(rows)] == expected, name
        assert name == "uuid" or len(index) == len(dict(expected)), name


def read(path: str) -> None:
    f = h5py.File(path)
    assert "GTT23" in f.attrs["note"]
    data, heads = f["circuits"], []
    positions = {v: k.lower() for k, v in h5py.check_enum_dtype(data.dtype["position"]).items()}
    texts = {"id": "uuid", "label": "shortest_private_suffix", "parent": "uuid_gtt23", "set": "conflux_set", "model": "model",
             "origin": "origin", "relay": "relay"}
    numbers = {"day": "day", "port": "port", "copy": "aug_index", "sendme_inc": "sendme_inc"}
    for start in range(0, len(data), 25):
        # Indexing converts each enum, which is slow, so most rows are read in the file's own type.
        rows, space = np.zeros(min(25, len(data) - start), data.dtype), data.id.get_space()
        space.select_hyperslab((start,), rows.shape)
        data.id.read(h5py.h5s.create_simple(rows.shape), space, rows, data.id.get_type())
        if start < 50:
            assert data[start] == rows[0]
            for head in PLAIN, AUGMENTED:
                theirs = data.astype(table([], head).dtype)[start]
                assert all(np.all(theirs[name] == rows[0][name]) for name in theirs.dtype.names)
        for row in rows:
            assert not np.frombuffer(row["cells"][row["len"]:].data, "u8").any()
            heads.append({name: row[name].item() for name, _ in PLAIN + AUGMENTED})
            print(json.dumps({
                **{key: row[name].decode() for key, name in texts.items()}, **{key: int(row[name]) for key, name in numbers.items()},
                "position": positions[row["position"]], "cells": row["cells"][:row["len"]].tolist(),
                "stream_sendmes": np.flatnonzero(np.unpackbits(row["stream_sendmes"])).tolist()}))
    check_indexes(f["index"], heads)


def check(path: str) -> None:
    with h5py.File(path, "r+") as f:
        data = f["circuits"]
        names = [name for name in data.dtype.names if name != "cells"]
        check_indexes(f["index"], [{name: row[name].item() for name in names} for row in data.fields(names)[:]])
        assert f.attrs["note"] and "before0" in f and f["alias"] == data
        f["index/added"] = [1, 2, 3]  # libhdf5 can still change the rewritten groups


if sys.argv[1] == "check":
    for argument in sys.argv[2:]:
        check(argument)
elif sys.argv[1] == "write":
    write(sys.argv[2], [json.loads(line) for line in sys.stdin])
else:
    read(sys.argv[2])
