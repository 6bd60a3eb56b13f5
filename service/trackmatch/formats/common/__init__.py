"""What files of routes and files of points share: containers, columns, numbers and times."""
