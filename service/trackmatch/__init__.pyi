from .api.arrivals import predict_arrivals as predict_arrivals
from .api.inputs import DataWarning as DataWarning
from .api.learning import learn_routes as learn_routes
from .api.matching import match as match
from .errors import UserError as UserError
