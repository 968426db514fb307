# conda env create --file environment.yml, from the checkout. Binder reads this file too.
name: compendium
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - jupyterlab
  - matplotlib-base
  - netcdf4
  - numba
  - numpy
  - pandas
  - papermill
  - pyproj
  - scikit-learn
  - scipy
  - setuptools<81
  - pip
  - pip:
      # conda-forge has neither of these. The package itself brings its smaller dependencies.
      - nolds==0.6.2
      - pyswarms==1.3.0
      - --editable .[ardupilot,parquet,px4,ros]
