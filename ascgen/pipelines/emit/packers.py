"""The C++ function that packs each kind of task, from its layout."""

from __future__ import annotations

from collections.abc import Iterator

from ascgen.pipelines.tasks import BOUNDED, CHAR, TASKS, UNBOUNDED


class Packer:
    def __init__(self, op: str) -> None:
        self.op, self.layout = op, TASKS[op]
        self.name = op.title().replace("_", "")

    @property
    def kernel(self) -> str:
        name = self.layout.kernel
        newer = f'version == 2 ? "{name}V2" : ' if self.layout.versions else ""
        return f'{newer}"{name}"'

    @property
    def parameters(self) -> Iterator[str]:
        for each in self.layout.parameters:
            if each.count:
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
        return [(count, self.layout.first_list(count).name) for count in letters]

    @property
    def requirements(self) -> Iterator[tuple[str, str]]:
        kernel = self.layout.kernel
        for part in self.layout.lists:
            if part is not (first := self.layout.first_list(part.count)):
                empty = f"{part.name}.empty() || " if part.optional else ""
                why = f"{kernel} needs as many {part.name} as {first.name}"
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
            size = f"sizeof({part.element.cpp})"
            yield part.name, f"{count} * {size}" if count else size

    @property
    def writes(self) -> Iterator[tuple[str, str]]:
        for part in self.layout.trailer:
            if part.table_of:
                yield part.name, f"task.Addresses({part.table_of}_at, {part.count})"
            elif not part.is_slots:
                yield part.name, part.name

    @property
    def assignments(self) -> Iterator[str]:
        parts = {part.name: part for part in self.layout.trailer}
        for field in self.layout.header:
            target = f"args.{field.name}"
            if field.element is CHAR:
                yield f"{field.argument}.copy({target}, sizeof({target}) - 1)"
            elif field.argument:
                yield f"{target} = {field.argument}"
            elif field.count:
                yield f"{target} = static_cast<{field.element.cpp}>({field.count})"
            elif part := parts.get(field.points_to):
                absent = f"{part.name}.empty() ? 0 : " if part.optional else ""
                yield f"{target} = {absent}task.Address({part.name}_at)"

    @property
    def slots(self) -> list[str]:
        own = (part for part in self.layout.trailer if part.is_slots)
        return [f"task.Addresses({part.name}_at, {part.count or 1})" for part in own]
