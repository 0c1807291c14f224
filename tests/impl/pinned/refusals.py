"""Bad calls, on float32. Those with several faults pin which one is reported.

`other` has the shape of `a` and another dtype. `alien` is of rank 0 and another dtype. `unfit` has
another shape and another dtype. The notation is that of `results.py`.
"""

OPERANDS = """
cf.add({a, m; a, other; a, unfit; a, None; "s", a; a, 1j; a, [[1], [1, 2]]; None, "s"; a, dict()})
cf.add({a, np.zeros(6, "u1"); a, np.ma.array(A); a, np.zeros((1,) * 40, "f4"); a; a, b, c})
cf.{less; bitwise_or; divide}({a, unfit; two, 0.5})
cf.add(cf.reshape(none, (2**21, 1, 0)), cf.reshape(none, (2**21, 0)))
cf.add(np.broadcast_to(POINT, (2**21, 1)), np.broadcast_to(POINT, 2**21))
cf.fma({a, other, m; a, b, other; two, two, 0.5})
cf.where({a, b, other; a, m, other; flags, a, other; 1, a, b; None, a, m})
cf.astype({a; None}, {"uint8"; "nonsense"; None})
cf.{exp; gelu; softmax; mean; layer_norm; sum; negative; copy}(None)
cf.gelu({a; two; None}, approximate="erf")
{a + None; "s" * a; a ** b; 2 ** a; a // b; a @ 2; a + m; hash(a); len(point); row.mT}
{bool(a); a.item(); float(a); range(point); np.add(a, b, out=a)}
"""

ELEMENTS = """
cf.apply({a; norows; None}, {3; lambda x: 1 if x else 0})
cf.apply(a, {np.sin; np.exp; math.sqrt; round; np.sum; lambda: 0; lambda x: 1 // 0; cf.sum})
cf.apply(a, lambda x: {None; x + a; x + point; x + A; x + alien; x.view("int64"); x ** x})
cf.apply(a, lambda x: {x.astype("uint8"); x.astype("complex64"); np.add(x, x, dtype="f4")})
cf.apply(a, lambda x: {x & x; x + np.float64(1); cf.exp(x.astype("float64")); cf.flip(A, 2)})
cf.apply(a, lambda x: {cf.apply(A, lambda y: x + y); cf.add(x, a)})
cf.apply(a, cf.compile(cf.negative))
cf.apply({a, 3; a, lambda x: None; two, lambda x: 0.5}, opaque=True)
cf.combine({a, m, 3; a, other, 3; a, b, 3; a, unfit, cf.add})
cf.apply_indexed({a; norows}, {3; lambda i, x: x.astype("int32"); lambda i, x: [1][i]})
"""

FOLDS = """
cf.{sum; softmax; mean}(a, {2; (0, -2); 1.5; two})
cf.{max(a, -3); min(a, "s"); sum(flags, 1); sum(point, 0); sum(a, 0, True); sum(a, (2, 2))}
cf.{softmax(other, 2); mean(flags, 2)}
cf.reduce_axis(a, {0; 2}, {cf.add; 3}, {alien; row})
cf.reduce_axis(a, 0, {cf.less; lambda s, x: max(s, x)}, {0; None}{; , name="mine"})
cf.reduce_axis({a, 2, cf.add, 0, name="mine"; A, 0, cf.add, point; two, (), cf.add, 0.5})
cf.reduce_axis(a, 0, lambda s, x: None, 0, opaque=True)
cf.layer_norm({point; two; a, bias; a, unfit; a, row, flags; a, flags, bias; a, "s"})
cf.layer_norm({a; point; a, bias}, eps={None; point})
cf.{sum; mean; layer_norm; rms_norm}({a, accumulator="float16"; two, accumulator="float64"})
cf.var({None; two; a, 2; a, (0, -2); a, 1.5; a, correction=None; a, accumulator="int64"})
cf.rms_norm({point; None; a, bias; a, flags; a, eps=None})
cf.group_norm({row, 1; a, 4; a, 0; a, 1.5; a, 2, bias; a, 2, None, flags; a, 2, eps="s"})
cf.attention({row, row, row; a, m, m; a, b, m; a, cube, cube; cube, image[0], cube; a, b, other})
cf.attention({other, other, other; a, b, c, row; a, b, c, alien; a, b, c, scale="s"; a, None, c})
cf.matmul({point, a; a, b; cube, stack[:, 0]; a, other; other.T, a; a, unfit; alien, a; a, None})
cf.matmul({flags, flags; flags, mask; a, m, True})
cf.matmul(cf.reshape(none, (2**21, 0)), cf.reshape(none, (0, 2**21)))
cf.matmul_grads({a, b, unfit; a, m, a; a, m, unfit; point, m, None; other, m, a})
cf.conv2d({a, kernel; image, a; a, other; image[:, :2], kernel; kernel, image; None, kernel})
cf.conv2d(image, {kernel, row; kernel, unfit; KERNEL.astype("f8"), row; kernel, "s"})
cf.conv2d(image, kernel, {stride=0; padding=-1; stride=(1, 1, 1); stride=two; padding=2**30})
cf.conv2d(a, other, stride=1.5, padding=())
cf.conv2d(image, {kernel, dilation=0; kernel, dilation=3; kernel[:, :1], groups=3})
cf.max_pool2d(image, {0; 9; 1.5; two; 2, padding=2; 2, stride=0; (), stride=1.5, padding=1.5})
cf.max_pool2d({a, 0; None, 2})
"""

MAP_REDUCE = """
cf.map_reduce({row; [None]; [row, row]; [row]}, {cf.add; 3}, 0, shape={6; -1}, maps=[at])
cf.map_reduce([row], {at; cf.less; lambda s, x: s if x else x}, 0, shape=6, maps=[{at; 3}])
cf.map_reduce([row], cf.add, {alien; row; point; None}, shape={6; 7}, maps=[at])
cf.map_reduce([row], cf.add, 0, shape={1.5; HUGE; two; (2, 3)}, maps=[at])
cf.map_reduce([row], cf.add, 0, shape=6, maps={at; []; [at, at]; [lambda i, j: i]})
cf.map_reduce([row], cf.add, 0, shape=6, maps=[lambda i: {i * i; i // 0; 1 // i; i % i; i > 0}])
cf.map_reduce([row], cf.add, 0, shape=6, maps=[lambda i: {0.5; (i, i); i - 1; i * HUGE % 6; two}])
cf.map_reduce([row], cf.add, 0, shape=6, maps=[at], {loops=5; loops=7; loops=1.5; dtype="u1"})
cf.map_reduce([row], cf.add, 0, shape=6, maps=[at], out_map={3; lambda i: i // 2; lambda i: i + 1})
cf.map_reduce([row], cf.add, 0, shape=6, maps=[lambda i, k: i], reduction={-1; HUGE; 1.5})
cf.map_reduce([row], cf.add, 0, shape=6, maps=[at], dtype="int32")
cf.map_reduce([row], cf.add, 0, shape=6, reduction=2**30, maps=[lambda i, k: k % 7 - k % 7 // 2])
cf.get(a, {0; (4, 0); (0, -1); (0, 1.5); (0, nine); (0, point); (0, row); (nine, 9); (9, 1.5, 0)})
cf.set(a, {(0, 0); (4, 0); (0, nine)}, {row; alien; None})
cf.{get(None, 1.5); set(two, (), 0.5); get(ROW, nine); set(row, nine, 0); set(a, (0, 0), unfit)}
"""

LAYOUT = """
cf.reshape({a, 5; a, (-1, 6); a, 1.5; a, None; a, two; a, (24,) + (1,) * 40; None, 1.5; A, two})
cf.reshape(none, (0, HUGE, HUGE))
cf.transpose(a, {0; (0, 0); (0, 2); (2, 2, 2); None; (0, two)})
cf.flip({a, 2; point, 0; a, None; a, (0,); cube, two; None, None})
cf.slice(a, {0; 2}, {0; -1; 1.5}, {9; None})
cf.slice(a, 1, {0, 2, 0; 0, -1; 7, 0; 0, 2, HUGE; two, 1})
cf.broadcast_to({a, 6; a, (4, 5); row, (-1, 6); row, (HUGE, 6); a, 1.5; row, (HUGE, 5)})
cf.gather(a, {2; (2, 2); -1; 1.5}, {30; None}{; , reverse=1})
cf.gather(a, 2, 1, {offset=-1; offset=1.5; offset=two; reverse=two; reverse=-1; reverse=(0, 0)})
cf.set_slice(a, {1; 2}, {0; 6; 1.5}, {other; unfit})
cf.set_slice({a, 1, -1, col; a, 0, 0, col; a, 1.5, 0, None; a, 0, 0, 1.0})
cf.concat({a; []; [a, None]; [a, other]; [a, unfit]; [point, point]}, {0; 1.5})
cf.concat({[a, other], 2; [a, other, m], 0; [a, b], two; iter([a]), 0; [[a], b], 0})
cf.upsample_nearest({a, 0; a, -1; row, 2; a, 1.5; a, 2**30; a, two; row, None})
cf.pad(a, {1; (0, -1); (0, HUGE); 1.5}, (0, 0), {value=row; mode="edge"; mode="wrap"})
cf.pad(a, (0, 0), {(0, 0); (1, 1)}, value={row; alien; None; "s", mode="edge"})
cf.pad({norows, (1, 0), (0, 0); None, 1, 1}, mode={"edge"; None})
cf.pad({two, (), (), value=0.5; row, two, 1; ROW, 1, 1, value=point})
a[{4; 0, -7; 0, 0, 0; ..., ...; 1.5; True; [0]; ::0; two; :two; flags; 9, 1.5; (None,) * 40}]
"""

TENSORS = """
cf.tensor({None; "s"; [[1], []]; [2**63, -1]; 2**64; np.zeros(1, "u1"); np.zeros(1, "f4,f4")})
cf.{from_list(6, row); from_storage(6, row); tensor([row, row])}
cf.tensor({a; None}, dtype="uint8")
cf.tensor({["s"]; [1j]}, dtype="float32")
cf.full({2; -1; 1.5; HUGE}, {point; row; None})
cf.full({2, 0.5, dtype="int32"; -1, point, dtype="u1"; 1.5, point, dtype="u1"; two, 0; 2, 2**63})
cf.from_list({2, [1]; 2, [[1, 2]]; -1, []; 1.5, None; 2, None; 3, [[1, 2]]; HUGE, [1]})
cf.from_storage({2, bytes(4); 2, bytes(7); 2, [1, 2]; 24, A.T; 24, A.astype(">f4"); -1, bytes(4)})
cf.from_storage({5, A.copy(), dtype="int32"; 1.5, None, dtype="u1"; 2, None, dtype="u1"})
cf.load({3; "x.txt"; "absent.npy"; folder("folder.npy")})
cf.load({written("bad.npy", b"x"); written("bad.safetensors", b"x")})
cf.load(saved("x.npz", dict(u=A, v=B)){; , "w"})
cf.load(saved("x.npy", A), "w")
cf.save({3, a; "x.txt", None; "x.npy", dict(u=a); "x.npy", None; "absent/x.npy", A})
cf.save({"x.safetensors", dict(__metadata__=A); "x.npz", dict([(chr(0), A)])})
cf.save("x.npz", {dict([(1, A)]); cf.astype(A, "bfloat16")})
within(list, {workers=-1; engine="gpu"; always_split=2; errors="ignore"; workers=0.5, errors=1})
bands.split(a, {-1; 1.5; bands.leaf(0, 3)})
bands.{align(a, 1); repartition(a, bands.leaf(1, 4)); plan_of(None); combine(a, row, cf.add)}
bands.combine(bands.split(a, 1), b, cf.add)
bands.gather(a, out={A; OTHER.copy(); M.copy()})
bands.read_range(a, {0, 5; 0, 1.5; 0, 1, offset=1; 0, 1, out=A.copy()})
bands.transform(a, {3; lambda band: []; lambda band: [band, band]})
bands.transform(a, lambda band: [bands.Band(band.rows, {M; A.T})])
"""

PROGRAMS = """
cf.{compile(3); compile(3, policy="x"); trace(3); bufferize(3); bufferize(3, policy="x")}
cf.compile(lambda x: x)({set(); abs; cf.compile(abs); np.zeros(1, "f4,f4"); np.zeros(1, "u1")})
cf.compile(lambda x: {abs; object(); cf.compile(abs); x if x else x; np.exp(x); np.sum(x)})(point)
cf.{trace(cf.add, A, B); compile(cf.add).lower(A, B)}({a; a, m; a, other; a, unfit; a, 1; a, b=b})
cf.compile(lambda x: cf.compile(lambda y: x + y)(B))(a)
cf.compile(lambda x: cf.trace(lambda y: x + y, B))(a)
{escaped(A) + 1; cf.exp(escaped(A)); cf.add(a, escaped(A))}
cf.compile(lambda x, i: (x + 1, cf.get(x, i)))(row, nine)
cf.compile(lambda x, i: (cf.get(x, i), x)[1])(row, nine)
"""
