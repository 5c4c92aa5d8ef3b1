# What `make install` and the .deb hold. Only the systemd unit names the prefix, which can so be
# chosen after the build.
include(CMakePackageConfigHelpers)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

install(TARGETS brisk RUNTIME DESTINATION bin)
set_target_properties(brisk_shared PROPERTIES EXPORT_NAME brisk)
install(TARGETS brisk_shared EXPORT brisk LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(FILES include/brisk.h DESTINATION include)
install(DIRECTORY docs DESTINATION share/doc/brisk)
install(FILES README.md LICENSE DESTINATION share/doc/brisk)

install(EXPORT brisk NAMESPACE brisk:: FILE brisk-config.cmake DESTINATION lib/cmake/brisk)
write_basic_package_version_file(${generated}/brisk-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/brisk-config-version.cmake DESTINATION lib/cmake/brisk)
configure_file(${packaging}/brisk.pc.in ${generated}/brisk.pc @ONLY)
install(FILES ${generated}/brisk.pc DESTINATION lib/pkgconfig)

# CPack installs to a staging folder, and says where the package will put things.
install(CODE "
  set(service_prefix \"\${CMAKE_INSTALL_PREFIX}\")
  if(CPACK_PACKAGING_INSTALL_PREFIX)
    set(service_prefix \"\${CPACK_PACKAGING_INSTALL_PREFIX}\")
  endif()
  configure_file(\"${packaging}/brisk.service.in\" \"${generated}/brisk.service\" @ONLY)")
install(FILES ${generated}/brisk.service DESTINATION lib/systemd/system)

add_executable(describe ${packaging}/describe.c)
target_link_libraries(describe PRIVATE brisk_app)
add_custom_target(descriptions ALL)
function(install_description form name folder)
  add_custom_command(OUTPUT ${generated}/${name} COMMAND describe ${form} ${generated}/${name}
                     DEPENDS describe VERBATIM)
  add_custom_target(${form}_description DEPENDS ${generated}/${name})
  add_dependencies(descriptions ${form}_description)
  install(FILES ${generated}/${name} DESTINATION share/${folder})
endfunction()
install_description(man brisk.1 man/man1)
install_description(bash brisk bash-completion/completions)
install_description(zsh _brisk zsh/vendor-completions)
install_description(fish brisk.fish fish/vendor_completions.d)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGING_INSTALL_PREFIX /usr)
set(CPACK_PACKAGE_CONTACT "The brisk project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # which also has the package run ldconfig
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
include(CPack)
