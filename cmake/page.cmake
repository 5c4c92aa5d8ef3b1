# Embeds the chat page. Its scripts are joined in this order into one module, so they share a scope.
set(page_dir ${PROJECT_SOURCE_DIR}/src/server/page)
set(page_scripts dom highlight markdown store settings api images speed thread chats answer main)
list(TRANSFORM page_scripts REPLACE "(.+)" "${page_dir}/\\1.js")
set(page_script_lines "")
foreach(script ${page_scripts})
  string(APPEND page_script_lines "\n      FILE_BYTES(\"${script}\")")
endforeach()

configure_file(${page_dir}/files.c.in page_files.c @ONLY)
set_source_files_properties(${PROJECT_BINARY_DIR}/page_files.c PROPERTIES OBJECT_DEPENDS
                            "${page_dir}/index.html;${page_dir}/style.css;${page_scripts}")
list(APPEND app_sources ${PROJECT_BINARY_DIR}/page_files.c)
