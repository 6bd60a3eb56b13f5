"""The live search: the k queries whose best stretch is nearest to a window, exactly."""
