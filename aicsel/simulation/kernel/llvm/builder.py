"""A builder of LLVM IR with operator overloading, so that generated code reads like its formula.

An `IRValue` is an integer, a real, or a SIMD vector of reals, whose elements are called lanes.
A real that is combined with a vector is broadcast to every lane. The IR is built as text, which
is several times faster than building llvmlite's objects and serves as its own cache key.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

# LLVM type names. The vector type depends on the lane count: see `IRBuilder.vector_type`.
INTEGER, REAL, BOOLEAN, POINTER, VOID = "i64", "double", "i1", "ptr", "void"

# LLVM takes quadratic time on one basic block, so a block with more lines than this is split.
MAX_BLOCK_LINES = 400

type Operand = IRValue | float


@dataclass(frozen=True, eq=False)
class IRValue:
    """An SSA value or a constant. Each operation on it appends an instruction to `builder`."""

    builder: IRBuilder
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def apply_binary(self, other: Operand, real_opcode: str, integer_opcode: str) -> IRValue:
        left, right = self.builder.unify_types(self, other)
        # `contract` allows fused multiply-adds and nothing else, so NaN and inf keep their meaning.
        opcode = f"{real_opcode} contract" if REAL in left.type else integer_opcode
        return self.builder.emit_instruction(left.type, f"{opcode} {left}, {right.name}")

    def apply_bitwise(self, opcode: str, other: Operand) -> IRValue:
        return self.apply_binary(other, "", opcode)

    def apply_comparison(self, other: Operand, relation: str) -> IRValue:
        """Integers compare as signed. Reals compare as ordered: false if either one is NaN."""
        left, right = self.builder.unify_types(self, other)
        if REAL in left.type:
            opcode = f"fcmp o{relation}"
        else:
            opcode = "icmp eq" if relation == "eq" else f"icmp s{relation}"
        result_type = left.type.replace(REAL, BOOLEAN).replace(INTEGER, BOOLEAN)
        return self.builder.emit_instruction(result_type, f"{opcode} {left}, {right.name}")

    def __add__(self, other: Operand) -> IRValue:
        return self.apply_binary(other, "fadd", "add")

    def __sub__(self, other: Operand) -> IRValue:
        return self.apply_binary(other, "fsub", "sub")

    def __mul__(self, other: Operand) -> IRValue:
        return self.apply_binary(other, "fmul", "mul")

    def __truediv__(self, other: Operand) -> IRValue:
        return self.apply_binary(other, "fdiv", "sdiv")

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> IRValue:
        return self.builder.create_constant(other, self.type) - self

    def __rtruediv__(self, other: float) -> IRValue:
        return self.builder.create_constant(other, self.type) / self

    def __and__(self, other: Operand) -> IRValue:
        return self.apply_bitwise("and", other)

    def __or__(self, other: Operand) -> IRValue:
        return self.apply_bitwise("or", other)

    def __invert__(self) -> IRValue:
        """Negate a boolean."""
        return self.apply_bitwise("xor", 1)

    def __neg__(self) -> IRValue:
        return self.builder.emit_instruction(self.type, f"fneg {self}")

    def __abs__(self) -> IRValue:
        return self.call_intrinsic("fabs")

    def __lt__(self, other: Operand) -> IRValue:
        return self.apply_comparison(other, "lt")

    def __le__(self, other: Operand) -> IRValue:
        return self.apply_comparison(other, "le")

    def __gt__(self, other: Operand) -> IRValue:
        return self.apply_comparison(other, "gt")

    def __ge__(self, other: Operand) -> IRValue:
        return self.apply_comparison(other, "ge")

    def is_equal(self, other: Operand) -> IRValue:
        return self.apply_comparison(other, "eq")

    def clamp_min(self, minimum: Operand) -> IRValue:
        """Return max(self, minimum), or `self` if either one is NaN."""
        return (self < minimum).select(minimum, self)

    def clamp_max(self, maximum: Operand) -> IRValue:
        """Return min(self, maximum), or `self` if either one is NaN."""
        return (self > maximum).select(maximum, self)

    def select(self, if_true: Operand, if_false: Operand) -> IRValue:
        """Emit LLVM's `select`. `self` is a boolean, or a vector with one boolean per lane."""
        if self.type != BOOLEAN:
            if_true = self.builder.broadcast_scalar(if_true)
        if_true, if_false = self.builder.unify_types(if_true, if_false)
        return self.builder.emit_instruction(if_true.type, f"select {self}, {if_true}, {if_false}")

    def call_intrinsic(self, name: str) -> IRValue:
        suffix = "f64" if self.type == REAL else f"v{self.builder.width}f64"
        return self.builder.emit_call(f"llvm.{name}.{suffix}", self, returns=self.type)

    def cast_type(self, opcode: str, target_type: str) -> IRValue:
        return self.builder.emit_instruction(target_type, f"{opcode} {self} to {target_type}")

    def extract_lane(self, index: int) -> IRValue:
        return self.builder.emit_instruction(REAL, f"extractelement {self}, i32 {index}")

    def replace_lane(self, index: int, scalar: IRValue) -> IRValue:
        instruction = f"insertelement {self}, {scalar}, i32 {index}"
        return self.builder.emit_instruction(self.type, instruction)

    @property
    def lane0(self) -> IRValue:
        """The lane with the unperturbed parameters, on which the control flow depends."""
        return self.extract_lane(0)

    def reduce_max(self) -> IRValue:
        """Return the largest lane that is not NaN."""
        intrinsic = f"llvm.vector.reduce.fmax.v{self.builder.width}f64"
        return self.builder.emit_call(intrinsic, self, returns=REAL)

    def reduce_any(self) -> IRValue:
        """Return whether any lane of a boolean vector is true."""
        intrinsic = f"llvm.vector.reduce.or.v{self.builder.width}i1"
        return self.builder.emit_call(intrinsic, self, returns=BOOLEAN)


@dataclass(frozen=True)
class IRArray:
    """A typed pointer, with indexing and arithmetic as in C. It also represents a variable."""

    pointer: IRValue
    element_type: str

    def __add__(self, offset: Operand) -> IRArray:
        index = offset if isinstance(offset, IRValue) else f"{INTEGER} {offset}"
        instruction = f"getelementptr inbounds {self.element_type}, {self.pointer}, {index}"
        pointer = self.pointer.builder.emit_instruction(POINTER, instruction)
        return IRArray(pointer, self.element_type)

    def __getitem__(self, index: Operand) -> IRValue:
        return (self + index).load()

    def __setitem__(self, index: Operand, value: Operand) -> None:
        (self + index).store(value)

    def load(self) -> IRValue:
        """Read the first element."""
        instruction = f"load {self.element_type}, {self.pointer}, align 8"
        return self.pointer.builder.emit_instruction(self.element_type, instruction)

    def store(self, value: Operand) -> None:
        """Write the first element."""
        builder = self.pointer.builder
        if self.element_type == builder.vector_type:
            value = builder.broadcast_scalar(value)
        elif not isinstance(value, IRValue):
            value = builder.create_constant(value, self.element_type)
        builder.body_lines.append(f"store {value}, {self.pointer}, align 8")


class IRBuilder:
    """One LLVM module, built one function at a time. `str(builder)` is its IR."""

    def __init__(self, width: int) -> None:
        self.width = width  # lanes per vector
        self.vector_type = f"<{width} x {REAL}>"
        self.body_lines: list[str] = []
        self._entry_lines: list[str] = []
        self._module_lines: list[str] = []
        self._declarations: dict[str, str] = {}  # "" for a function that this module defines
        self._name_count = 0
        self._loop_exit_labels: list[str] = []

    def __str__(self) -> str:
        return "\n".join([*self._module_lines, *filter(None, self._declarations.values())])

    @contextmanager
    def define_function(
        self, name: str, *argument_types: str, returns: str = VOID
    ) -> Iterator[list[IRValue]]:
        """Yield the arguments. Unless it returns void, every path must end in `emit_return`."""
        arguments = [IRValue(self, type_name, self._create_name()) for type_name in argument_types]
        self._entry_lines, self.body_lines = [], []
        self._declarations[name] = ""
        yield arguments
        header = f"define {returns} @{name}({', '.join(map(str, arguments))}) nounwind {{"
        terminator = "ret void" if returns == VOID else "unreachable"
        self._module_lines += [header, *self._entry_lines, *self._split_blocks(), terminator, "}"]

    def _split_blocks(self) -> Iterator[str]:
        """Yield the body, with long blocks split by a branch that LLVM cannot remove."""
        line_count = 0
        for line in self.body_lines:
            line_count = 0 if line.endswith(":") else line_count + 1
            if line_count > MAX_BLOCK_LINES:
                self._declarations["false"] = "@false = private global i1 0"
                flag, loop, rest = (self._create_name() for _ in range(3))
                yield from (f"br label {loop}", f"{loop[1:]}:")
                yield f"{flag} = load volatile i1, ptr @false"
                yield from (f"br i1 {flag}, label {loop}, label {rest}", f"{rest[1:]}:")
                line_count = 0
            yield line

    def define_integer_table(self, numbers: list[int]) -> IRArray:
        """Define a global constant array."""
        name = "@" + self._create_name()[1:]
        items = ", ".join(f"{INTEGER} {number}" for number in numbers)
        array_type = f"[{len(numbers)} x {INTEGER}]"
        self._module_lines.append(f"{name} = private constant {array_type} [{items}]")
        return IRArray(IRValue(self, POINTER, name), INTEGER)

    def emit_instruction(self, result_type: str, instruction: str) -> IRValue:
        result = IRValue(self, result_type, self._create_name())
        self.body_lines.append(f"{result.name} = {instruction}")
        return result

    def create_constant(self, number: float, type_name: str) -> IRValue:
        text = f"0x{struct.pack('>d', number).hex()}" if REAL in type_name else str(int(number))
        if type_name.startswith("<"):
            element_type = type_name[:-1].split(" x ")[1]
            text = f"splat ({element_type} {text})"
        return IRValue(self, type_name, text)

    def broadcast_scalar(self, operand: Operand) -> IRValue:
        """Return a vector with `operand` in every lane. A vector is returned unchanged."""
        vector_type = self.vector_type
        if not isinstance(operand, IRValue):
            return self.create_constant(operand, vector_type)
        if operand.type == vector_type:
            return operand
        poison = IRValue(self, vector_type, "poison")
        source = poison.replace_lane(0, operand)
        mask = f"<{self.width} x i32> zeroinitializer"
        return self.emit_instruction(vector_type, f"shufflevector {source}, {poison}, {mask}")

    def unify_types(self, left: Operand, right: Operand) -> tuple[IRValue, IRValue]:
        """Convert both operands to one type. Two Python numbers become reals."""
        types = [operand.type for operand in (left, right) if isinstance(operand, IRValue)]
        if self.vector_type in types:
            return self.broadcast_scalar(left), self.broadcast_scalar(right)
        common_type = types[0] if types else REAL
        if not isinstance(left, IRValue):
            left = self.create_constant(left, common_type)
        if not isinstance(right, IRValue):
            right = self.create_constant(right, common_type)
        return left, right

    def emit_call(
        self, function: str | IRValue, *arguments: IRValue | IRArray, returns: str = VOID
    ) -> IRValue:
        """Call a function by name, declaring it if necessary, or through a pointer."""
        values = [arg.pointer if isinstance(arg, IRArray) else arg for arg in arguments]
        if isinstance(function, str):
            callee = f"@{function}"
            types = ", ".join(value.type for value in values)
            self._declarations.setdefault(function, f"declare {returns} {callee}({types})")
        else:
            callee = function.name
        instruction = f"call {returns} {callee}({', '.join(map(str, values))})"
        if returns != VOID:
            return self.emit_instruction(returns, instruction)
        self.body_lines.append(instruction)
        return IRValue(self, VOID, "")

    @contextmanager
    def insert_at_entry(self) -> Iterator[None]:
        """Emit into the function's entry block, which dominates every other block."""
        body_lines, self.body_lines = self.body_lines, self._entry_lines
        yield
        self.body_lines = body_lines

    def allocate_variable(self, initial: Operand, type_name: str = REAL) -> IRArray:
        """Allocate a local variable. `type_name` applies only if `initial` is a Python number."""
        if isinstance(initial, IRValue):
            type_name = initial.type
        with self.insert_at_entry():
            variable = IRArray(self.emit_instruction(POINTER, f"alloca {type_name}"), type_name)
        variable.store(initial)
        return variable

    @contextmanager
    def emit_if(self, condition: IRValue) -> Iterator[None]:
        then_label, end_label = self._create_name(), self._create_name()
        self._start_block(then_label, f"br {condition}, label {then_label}, label {end_label}")
        yield
        self._start_block(end_label, f"br label {end_label}")

    @contextmanager
    def emit_loop(self) -> Iterator[None]:
        """Emit a loop that ends only by `emit_break_if` or `emit_return`."""
        head_label, exit_label = self._create_name(), self._create_name()
        self._start_block(head_label, f"br label {head_label}")
        self._loop_exit_labels.append(exit_label)
        yield
        self._start_block(self._loop_exit_labels.pop(), f"br label {head_label}")

    @contextmanager
    def emit_for(self, stop: Operand, *, start: Operand = 0) -> Iterator[IRValue]:
        """Emit a loop over `range(start, stop)`, and yield its index."""
        counter = self.allocate_variable(start, INTEGER)
        with self.emit_loop():
            index = counter.load()
            self.emit_break_if(index >= stop)
            yield index
            counter.store(index + 1)

    def emit_break_if(self, condition: IRValue) -> None:
        """Exit the innermost loop if `condition` is true."""
        exit_label, next_label = self._loop_exit_labels[-1], self._create_name()
        self._start_block(next_label, f"br {condition}, label {exit_label}, label {next_label}")

    def emit_return(self, result: IRValue | int) -> None:
        if not isinstance(result, IRValue):
            result = self.create_constant(int(result), INTEGER)
        self._start_block(self._create_name(), f"ret {result}")

    def _start_block(self, label: str, terminator: str) -> None:
        """End the current basic block with `terminator`, and start the block `label`."""
        self.body_lines += [terminator, f"{label[1:]}:"]

    def _create_name(self) -> str:
        self._name_count += 1
        return f"%v{self._name_count}"
