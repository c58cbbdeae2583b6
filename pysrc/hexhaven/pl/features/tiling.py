"""Features a tile at a time: in a refresh, or staged ahead of one by jobs on other connections.

Whatever is stored or staged for a tile carries a digest of the rows near it. So an edit costs only the tiles that it
touches, an interrupted build resumes, and a staged tile whose inputs have changed since is never used.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from hexhaven import __version__
from hexhaven.errors import InvalidArgument
from hexhaven.pl import db, studies, tiles
from hexhaven.pl.features import definitions, surroundings
from hexhaven.pl.features.definitions import Feature, Group
from hexhaven.pl.features.surroundings import Surroundings
from hexhaven.pl.layers import sources
from hexhaven.pl.studies import Study


def common_inputs(study: Study) -> list[str]:
    return [__version__, sources.fingerprint(study.relation("districts"))]


class Build:
    """The features of some roles."""

    def __init__(self, study: Study, roles: Collection[str]) -> None:
        self._study, self._common = study, common_inputs(study)
        groups = definitions.groups(study, tiled=True)
        self.known = {group.role for group in groups}
        self._people = "population" in roles
        self._groups = {
            role: [group for group in groups if group.role == role]
            for role in sorted(self.known.intersection(roles) - {"population"})
        }
        self._near = {
            role: Surroundings(study, role, max(group.halo_m for group in own))
            for role, own in self._groups.items()
            if any(group.rows for group in own)
        }

    def groups(self, tile: int, stored: Mapping[str, str]) -> tuple[list[Group], dict[str, str]]:
        """The groups to write for a tile whose roles have these digests stored, and their new digests."""
        digests = self._changed(tile, stored)
        staged = self._staged(tile)
        groups = [
            self._from_stage(tile, group, digest) if digest in staged else group
            for role, digest in digests.items()
            for group in self._groups[role]
        ]
        # A district's census is shared between its tiles, so people are counted for the whole study beforehand.
        people = definitions.people(f"{tiles.rows(self._study, 'cell_population', tile)} AS p")
        return [people] * self._people + groups, digests

    def unstaged(self, tile: int, stored: Mapping[str, str]) -> dict[str, str]:
        """The digest of each role that `groups` would have to work out."""
        staged = self._staged(tile)
        return {role: digest for role, digest in self._changed(tile, stored).items() if digest not in staged}

    def stage(self, tile: int, due: Mapping[str, str]) -> bool:
        """Work out and keep what `unstaged` has just listed. Says whether there was anything."""
        for role, digest in due.items():
            groups = [group for group in self._groups[role] if group.rows]
            if names := definitions.names_of(groups):
                arrays = ", ".join(f"array_agg({db.ident(name)}) AS a{n}" for n, name in enumerate(names))
                pairs = ", ".join(f"({db.literal(name)}, a{n})" for n, name in enumerate(names))
                db.run(
                    f"""
                    INSERT INTO hexhaven._staged_features
                    SELECT {db.literal(self._study.name)}, {tile}, '{digest}', pair.*
                    FROM (
                        SELECT {arrays} FROM ({definitions.select(surroundings.CELLS, groups, names)} ORDER BY 1) AS f
                    ) AS packed, LATERAL (VALUES {pairs}) AS pair
                    """
                )
        return any(role in self._near for role in due)

    def _changed(self, tile: int, stored: Mapping[str, str]) -> dict[str, str]:
        cells = surroundings.move_to(self._study, tile)
        near = {role: rows.move_to(cells) for role, rows in self._near.items()}
        digests = {role: db.digest(self._common, groups, near.get(role)) for role, groups in self._groups.items()}
        return {role: digest for role, digest in digests.items() if digest != stored.get(role)}

    def _staged(self, tile: int) -> set[str]:
        query = "SELECT inputs FROM hexhaven._staged_features WHERE study = $1 AND tile = $2"
        return {row["inputs"] for row in db.rows(query, self._study.name, tile)}

    def _from_stage(self, tile: int, group: Group, digest: str) -> Group:
        key = f"study = {db.literal(self._study.name)} AND tile = {tile} AND inputs = '{digest}'"
        columns = "".join(
            f", unnest((SELECT figures FROM hexhaven._staged_features WHERE {key}"
            f" AND feature = {db.literal(feature.name)})) AS f{n}"
            for n, feature in enumerate(group.features)
        )
        return replace(
            group,
            rows=group.rows and f"SELECT unnest(ARRAY(SELECT id FROM {surroundings.CELLS} ORDER BY id)) AS id{columns}",
            features=[Feature(feature.name, f"@.f{n}", "") for n, feature in enumerate(group.features)],
        )


@contextmanager
def building(study: Study, roles: Collection[str]) -> Iterator[Build]:
    yield Build(study, roles)
    surroundings.drop_views(list(roles))


@studies.as_owner
def stage(study: Study, tile: int, roles: list[str], stored: str) -> bool:
    """One job's work on one tile. It changes nothing that a reader sees."""
    _require_one_snapshot()
    with building(study, roles) as build:
        return build.stage(tile, build.unstaged(tile, db.from_json(stored)))


@studies.as_owner
def relay(study: Study, tile: int, roles: list[str], stored: str, answers: str) -> list[str]:
    """`stage`, with a worker's answers in place of the kernels. If some are lacking, it only lists those calls."""
    from hexhaven.pl.zonal.relay import answering

    _require_one_snapshot()
    build = Build(study, roles)  # Its views are left for the worker to read.
    due = build.unstaged(tile, db.from_json(stored))
    with answering(db.from_json(answers)) as unanswered, suppress(_Unanswered), db.savepoint():
        build.stage(tile, due)
        if unanswered:
            raise _Unanswered
    return unanswered


class _Unanswered(Exception):
    """Undoes a tile that was staged without some of its figures."""


def _require_one_snapshot() -> None:
    if db.value("SHOW transaction_isolation").startswith("read"):
        raise InvalidArgument(
            "a tile and the digest of its inputs must be read from one snapshot", hint="Use REPEATABLE READ."
        )
