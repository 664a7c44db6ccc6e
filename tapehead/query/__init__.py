"""Questions over many tapes. `arrow`, `sql` and `dask` are modules of their own, since each needs an extra."""
