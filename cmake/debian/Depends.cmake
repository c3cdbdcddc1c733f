# Runs when the package is made. CPack's own search would make the package depend on every module's runtime, which a
# machine needs only if it uses that back end. Here those are suggested.

function(find_packages_for variable)
  set(folder ${CPACK_PIXELTRACK_BUILD}/shlibdeps)
  file(WRITE ${folder}/debian/control "")
  execute_process(COMMAND dpkg-shlibdeps --ignore-missing-info --warnings=0 -O ${ARGN}
    WORKING_DIRECTORY ${folder} OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "shlibs:Depends=" "" found "${found}")
  set(${variable} "${found}" PARENT_SCOPE)
endfunction()

file(GLOB programs ${CPACK_PIXELTRACK_BUILD}/bin/pixeltrack-* ${CPACK_PIXELTRACK_BUILD}/lib/lib*.so)
find_packages_for(CPACK_DEBIAN_PACKAGE_DEPENDS ${programs})
# The sycl module's runtime is in no Debian package.
file(GLOB modules ${CPACK_PIXELTRACK_BUILD}/lib/pixeltrack/*.so)
list(FILTER modules EXCLUDE REGEX sycl.so$)
if(modules)
  find_packages_for(CPACK_DEBIAN_PACKAGE_SUGGESTS ${modules})
endif()
