import io
import zipfile

FEED = {
    "shapes.txt": "shape_id,shape_pt_sequence,shape_pt_lat,shape_pt_lon\n"
    "01,10,47.5,9\n02,1,47.5,9\n01,2,47.25,8.5\n02,5,47,8\n01,1,47,8\n",
    "trips.txt": "route_id,trip_id,trip_headsign,direction_id,shape_id\n"
    'R,1,Depot,0,01\nR,2,"Zoo, north gate",0,01\nR,3,"Zoo, north gate",0,01\nR,4,Depot,1,\n',
    "routes.txt": "route_id,route_short_name,route_long_name\nR,7,\n",
}


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def gpx(body, doctype=""):
    return f'<?xml version="1.0"?>{doctype}<gpx xmlns="http://www.topografix.com/GPX/1/1">{body}</gpx>'


def kml(body):
    spaces = 'xmlns="http://www.opengis.net/kml/2.2" xmlns:gx="http://www.google.com/kml/ext/2.2"'
    return f"<kml {spaces}><Document><Folder>{body}</Folder></Document></kml>"
