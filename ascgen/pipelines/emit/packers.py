"""The C++ function that packs each kind of task, from its layout."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ascgen.pipelines.tasks import BOUNDED, CHAR, TASKS, UNBOUNDED, Layout, Part


def packer_name(op: str) -> str:
    return op.title().replace("_", "")


@dataclass(frozen=True)
class Packer:
    op: str

    @property
    def layout(self) -> Layout:
        return TASKS[self.op]

    @property
    def name(self) -> str:
        return packer_name(self.op)

    @property
    def kernel(self) -> str:
        name = self.layout.kernel
        return f'version == 2 ? "{name}V2" : ' * self.layout.versions + f'"{name}"'

    @property
    def parameters(self) -> Iterator[str]:
        for each in self.layout.parameters:
            if each.is_list:
                yield f"const std::vector<{each.element.cpp}> &{each.name}"
            elif each.element is CHAR:
                yield f"const std::string &{each.name}"
            else:
                yield f"{each.element.cpp} {each.name}"
        if self.layout.versions:
            yield "int version"

    @property
    def counts(self) -> list[tuple[str, str]]:
        letters = dict.fromkeys(p.count for p in self.layout.trailer if p.count)
        return [(count, self.layout.measure(count).name) for count in letters]

    @property
    def requirements(self) -> Iterator[tuple[str, str]]:
        kernel = self.layout.kernel
        for part in self.layout.trailer:
            if part.is_argument and part is not self.layout.measure(part.count):
                first = self.layout.measure(part.count).name
                empty = f"{part.name}.empty() || " * part.optional
                why = f"{kernel} needs as many {part.name} as {first}"
                yield f"{empty}{part.name}.size() == {part.count}", why
        for field in self.layout.header:
            if field.element is CHAR:
                why = f"{field.argument} has more than {field.length - 1} characters"
                yield f"{field.argument}.size() < {field.length}", why
        if self.op == "postprocess":
            dynamic = f"[](uint32_t flag) {{ return flag == {BOUNDED} || flag == {UNBOUNDED}; }}"
            count = f"std::count_if(flags.begin(), flags.end(), {dynamic})"
            why = f"{kernel} needs a descriptor for each static output"
            yield f"static_cast<size_t>({count}) + s == o", why

    @property
    def parts(self) -> Iterator[tuple[str, str]]:
        for part in self.layout.trailer:
            count = f"{part.name}.size()" if part.optional else part.count
            yield part.name, f"{count} * " * bool(count) + f"sizeof({part.element.cpp})"

    @property
    def writes(self) -> Iterator[tuple[str, str]]:
        for part in self.layout.trailer:
            if part.table_of:
                yield part.name, f"task.Addresses({part.table_of}_at, {part.count})"
            elif part.is_argument:
                yield part.name, part.name

    @property
    def assignments(self) -> Iterator[str]:
        parts: dict[str, Part] = {part.name: part for part in self.layout.trailer}
        for field in self.layout.header:
            target = f"args.{field.name}"
            if field.element is CHAR:
                yield f"{field.argument}.copy({target}, sizeof({target}) - 1)"
            elif field.argument:
                yield f"{target} = {field.argument}"
            elif field.count:
                yield f"{target} = static_cast<{field.element.cpp}>({field.count})"
            elif part := parts.get(field.points_to):
                absent = f"{part.name}.empty() ? 0 : " * part.optional
                yield f"{target} = {absent}task.Address({part.name}_at)"

    @property
    def slots(self) -> list[str]:
        own = (part for part in self.layout.trailer if part.is_slots)
        return [f"task.Addresses({part.name}_at, {part.count or 1})" for part in own]
