# All that `make`, `make run` and `make test` need, for people without root:
#   micromamba create -f environment.yml && micromamba activate snug
name: snug
channels:
  - conda-forge
  - nodefaults
dependencies:
  - binutils
  - c-compiler
  - cmake
  - make
  - pkg-config

  - jansson
  - libcurl
  - libhwloc
  - libmicrohttpd
  - libutf8proc
  - nettle
  - pcre2
  - yaml
  - zeromq
  - libxml2-devel # hwloc's pkg-config file asks for these two.
  - zlib
  - openmpi # Leave it out to use your site's MPI.

  # For the tests.
  - cmocka
  - openssl
  - python=3.11
  - simde
