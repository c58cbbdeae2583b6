"""Hexhaven for SQLAlchemy 2: the `h3index` type, a study's tables, typed calls, and results as GeoDataFrames.

Tables and result columns are read from the database, so nothing here restates the extension.
"""

from typing import TYPE_CHECKING, Any, TypeAlias

import sqlalchemy as sa
from geoalchemy2 import Geometry, WKBElement, WKTElement
from psycopg.conninfo import conninfo_to_dict
from shapely import from_wkb, get_srid
from shapely.geometry.base import BaseGeometry
from sqlalchemy.dialects import postgresql
from sqlalchemy.dialects.postgresql.base import ischema_names
from sqlalchemy.sql.functions import Function
from sqlalchemy.sql.selectable import TableValuedAlias
from sqlalchemy.types import TypeEngine, UserDefinedType

from hexhaven.errors import InvalidArgument, NotFound, suggest

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Place: TypeAlias = str | int | BaseGeometry | WKBElement | WKTElement | sa.SQLColumnExpression[Any]


class H3Index(UserDefinedType[str]):
    """A cell, which in Python is its hexadecimal text."""

    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        return "h3index"

    def bind_expression(self, value: sa.BindParameter[str]) -> sa.ColumnElement[str]:
        return sa.cast(value, self)


ischema_names["h3index"] = H3Index


def create_engine(url: str, **options: Any) -> sa.Engine:
    """An engine on psycopg 3, for any address that psql takes, such as the one that `hexhaven url` prints."""
    return sa.create_engine("postgresql+psycopg://", connect_args=conninfo_to_dict(url), **options)


def table(connection: sa.Connection, schema: str, name: str) -> sa.Table:
    """A table or view of a study, or of the catalog in schema `hexhaven`. Its key is `id`, so a class can map it."""
    inspector = sa.inspect(connection)
    if not inspector.has_table(name, schema):
        known = inspector.get_table_names(schema) + inspector.get_view_names(schema)
        raise NotFound(f'"{schema}" has no table or view "{name}"', hint=suggest(name, known))
    found = sa.Table(name, sa.MetaData(), schema=schema, autoload_with=connection, resolve_fks=False)
    if not found.primary_key and "id" in found.c:
        found.append_constraint(sa.PrimaryKeyConstraint("id"))
    return found


def _argument(value: Any) -> sa.ColumnElement[Any]:
    """A Python value in the SQL type that lets PostgreSQL choose among a function's forms."""
    if isinstance(value, sa.SQLColumnExpression):
        return sa.type_coerce(value, TypeEngine())
    if isinstance(value, BaseGeometry):
        return sa.func.ST_GeomFromWKB(value.wkb, 4326)
    if isinstance(value, WKBElement | WKTElement):
        return sa.func.ST_Force2D(value)
    if isinstance(value, dict):
        return sa.literal(value, postgresql.JSONB)
    # A NumPy scalar, as comes out of a DataFrame, as a plain one.
    value = value.item() if hasattr(value, "item") else value
    # Left with no cast, psycopg sends a string as a literal of any type, and a whole number as the smallest that fits.
    return sa.literal(value, TypeEngine())


def _call(
    name: str, result: TypeEngine[Any] | None, arguments: tuple[Any, ...], named: dict[str, Any]
) -> Function[Any]:
    by_name = [
        sa.column(key).op("=>", precedence=100)(_argument(value)) for key, value in named.items() if value is not None
    ]
    return Function(name, *map(_argument, arguments), *by_name, type_=result)


def shelter_score(cell: Place, study: str | None = None) -> Function[float]:
    """The SQL function, for a cell as text or as its id, a point in degrees, or a column of any of those."""
    return _call("shelter_score", sa.Float(), (cell,), {"study": study})


def quake_hit_density(
    cell: Place | None = None, event: str | sa.SQLColumnExpression[str] | None = None, **named: Any
) -> Function[float]:
    """The SQL function: for a cell and an event, or for factors given by name."""
    return _call("quake_hit_density", sa.Float(), () if cell is None else (cell,), {"event": event, **named})


def call(connection: sa.Connection, name: str, /, *arguments: Any, **named: Any) -> TableValuedAlias:
    """A call of any of the extension's functions, to select from, with typed columns. None means the default."""
    functions = connection.exec_driver_sql("SELECT name, columns FROM hexhaven._functions WHERE kind = 'f'")
    results = {function.name: function.columns for function in functions}
    if name not in results:
        raise NotFound(f'Hexhaven has no function "{name}"', hint=suggest(name, results))
    columns = [sa.column(column["name"], _column_type(column["type"])) for column in results[name]]
    return _call(name, None, arguments, named).table_valued(*columns).render_derived(name)


def _column_type(name: str) -> TypeEngine[Any]:
    name = name.rpartition(".")[2]
    if name.endswith("[]"):
        return postgresql.ARRAY(_column_type(name[:-2]))
    return Geometry(srid=4326) if name == "geometry" else ischema_names.get(name, sa.types.NullType)()


def geodataframe(connection: sa.Connection, query: sa.Select[Any] | sa.FromClause) -> "GeoDataFrame":
    """The rows of a query, table or call. The first geometry column is the active one. It needs geopandas."""
    from geopandas import GeoDataFrame, GeoSeries

    query = query if isinstance(query, sa.Select) else sa.select(query)
    shapes = [name for name, column in query.selected_columns.items() if isinstance(column.type, Geometry)]
    if not shapes:
        raise InvalidArgument("the query has no geometry column", hint="Select geom too, or use pandas.read_sql.")
    result = connection.execute(
        query.with_only_columns(
            *(
                sa.func.ST_AsEWKB(column, type_=sa.LargeBinary).label(name) if name in shapes else column
                for name, column in query.selected_columns.items()
            ),
            maintain_column_froms=True,
        )
    )
    frame = GeoDataFrame(result.all(), columns=list(result.keys()))
    for name in shapes:
        geometries = from_wkb(frame[name].to_numpy(dtype=object, na_value=None))
        frame[name] = GeoSeries(geometries, crs=int(get_srid(geometries).max(initial=0)) or None)
    return frame.set_geometry(shapes[0])
