"""Arrival times: which stops each vehicle has reached, when it will reach the next, and which trip it is running."""
