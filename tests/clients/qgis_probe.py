"""Run by Debian's Python, which has QGIS: open each layer of a source as the Browser would, draw it, and say what came.

Usage: qgis_probe.py FOLDER ogr FILE | qgis_probe.py FOLDER postgres CONNECTION SCHEMA
"""

import json
import sys
from collections import Counter

from qgis.core import (
    QgsApplication,
    QgsDataSourceUri,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProviderRegistry,
    QgsRenderContext,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize


def sources(provider, address, schema=""):
    connection = QgsProviderRegistry.instance().providerMetadata(provider).createConnection(address, {})
    for table in connection.tables(schema):
        name = table.tableName()
        if table.geometryColumn() != "geom" or name.startswith(("layer_", "source_")):
            continue
        if provider == "ogr":
            yield name, connection.tableUri(schema, name)
            continue
        # More than one type or coordinate system is what makes QGIS ask. For a view it takes the first column as key.
        [shape] = table.geometryColumnTypes()
        uri = QgsDataSourceUri(address)
        uri.setDataSource(schema, name, "geom", "", next(iter(table.primaryKeyColumns()), ""))
        uri.setWkbType(shape.wkbType)
        uri.setSrid(str(shape.crs.postgisSrid()))
        yield name, uri.uri()


def draw(layer, path):
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setDestinationCrs(layer.crs())
    settings.setExtent(layer.extent().buffered(0.005))
    settings.setOutputSize(QSize(600, 600))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    image = job.renderedImage()
    image.save(path)
    colours = {image.pixelColor(x, y).name() for x in range(0, 600, 2) for y in range(0, 600, 2)}
    return sorted(colours), [error.message for error in job.errors()]


def describe(layer, path):
    if not layer.isValid():
        return {"valid": False}
    colours, errors = draw(layer, path)
    renderer, context = layer.renderer().clone(), QgsRenderContext()
    renderer.startRender(context, layer.fields())
    symbols = Counter()
    for feature in layer.getFeatures():
        context.expressionContext().setFeature(feature)
        symbols[" ".join(symbol.color().name() for symbol in renderer.symbolsForFeature(feature, context))] += 1
    renderer.stopRender(context)
    return {
        "valid": True,
        "crs": layer.crs().authid(),
        "key": [layer.fields()[n].name() for n in layer.primaryKeyAttributes()],
        "ids": {feature["id"]: feature.geometry().centroid().asWkt(6) for feature in layer.getFeatures()},
        "legend": [item.label() for item in renderer.legendSymbolItems()],
        "symbols": symbols,
        "colours": colours,
        "errors": errors,
    }


def main(folder, provider, *source):
    layers = {name: QgsVectorLayer(uri, name, provider) for name, uri in sources(provider, *source)}
    json.dump({name: describe(layer, f"{folder}/{name}.png") for name, layer in layers.items()}, sys.stdout)


if __name__ == "__main__":
    application = QgsApplication([], False)
    application.initQgis()
    main(*sys.argv[1:])
    application.exitQgis()
