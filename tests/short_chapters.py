"""Chapters without their live cells, which nbval runs and no parameter changes."""

import ast

import jupytext


def names(statement, context):
    """Those that it reads or binds, but for the variables of its comprehensions."""
    nodes = list(ast.walk(statement))
    found = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, context)}
    if context is ast.Store:
        found |= {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    loops = (n.target for n in nodes if isinstance(n, ast.comprehension))
    return found - {name for target in loops for name in names(target, ast.Store)}


def keep_what_reads(path, *variables):
    """Cut a chapter down to its imports, the cells that read `variables`, and what those need."""
    notebook, needed = jupytext.read(path), set()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in reversed(cells):
        if "parameters" in cell.metadata.get("tags", ()):
            continue
        kept, statements = [], ast.parse(cell.source).body
        whole = any(names(statement, ast.Load).intersection(variables) for statement in statements)
        for statement in reversed(statements):
            bound = names(statement, ast.Store)
            if whole or bound & needed or isinstance(statement, ast.Import | ast.ImportFrom):
                needed = needed - (bound if isinstance(statement, ast.Assign) else set())
                needed |= names(statement, ast.Load)
                kept.insert(0, ast.unparse(statement))
        cell.source = "\n".join(kept)
    jupytext.write(notebook, path)
